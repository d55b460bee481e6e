import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from skcrf.datasets import _fetch, fetch_ud_english_ewt

TREEBANK = b"1\tHello\thello\tINTJ\tUH\t_\t0\troot\t_\t_\n\n"
PINNED = dict(_fetch._EWT_SHA256)


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback server that stands in for the treebank's home."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.body = [], TREEBANK
        monkeypatch.setattr(_fetch, "_EWT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(_fetch._EWT_SHA256, "dev", hashlib.sha256(TREEBANK).hexdigest())
        monkeypatch.delenv("SKCRF_DATA", raising=False)
        monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_downloads_once(server, tmp_path):
    home = tmp_path / "new" / "home"
    assert fetch_ud_english_ewt("dev", data_home=home) == ([["Hello"]], [["INTJ"]])
    assert fetch_ud_english_ewt("dev", data_home=home, label="xpos")[1] == [["UH"]]
    assert fetch_ud_english_ewt("dev", data_home=home, download_if_missing=False)[0] == [["Hello"]]
    assert server.requests == ["/en_ewt-ud-dev.conllu"]


def test_a_wrong_download_is_not_kept(server, tmp_path):
    server.body = TREEBANK.replace(b"INTJ", b"NOUN")
    with pytest.raises(OSError, match="SHA256"):
        fetch_ud_english_ewt("dev")
    assert list((tmp_path / "ud-english-ewt").iterdir()) == []


def test_a_damaged_download_is_replaced(server, tmp_path):
    fetch_ud_english_ewt("dev")
    (tmp_path / "ud-english-ewt" / "en_ewt-ud-dev.conllu").write_bytes(b"")
    with pytest.raises(OSError, match="wrong checksum"):
        fetch_ud_english_ewt("dev", download_if_missing=False)
    with pytest.warns(UserWarning, match="re-downloading"):
        assert fetch_ud_english_ewt("dev")[0] == [["Hello"]]


def test_refused_without_a_request(server):
    with pytest.raises(OSError, match="download_if_missing=True"):
        fetch_ud_english_ewt("dev", download_if_missing=False)
    with pytest.raises(ValueError, match="subset must be"):
        fetch_ud_english_ewt("validation")
    assert server.requests == []


def test_a_local_copy_comes_first(server, tmp_path, monkeypatch):
    folder = tmp_path / "corpora" / "ud-english-ewt"
    folder.mkdir(parents=True)
    (folder / "en_ewt-ud-test.conllu.gz").write_bytes(gzip.compress(TREEBANK))
    monkeypatch.setenv("SKCRF_DATA", str(folder.parent))
    assert fetch_ud_english_ewt("test") == ([["Hello"]], [["INTJ"]])
    assert server.requests == []


@pytest.mark.parametrize("subset", PINNED)
def test_checksums_are_those_of_the_real_treebank(subset, data_dir):
    with gzip.open(data_dir / "ud-english-ewt" / f"en_ewt-ud-{subset}.conllu.gz") as file:
        assert hashlib.sha256(file.read()).hexdigest() == PINNED[subset]
