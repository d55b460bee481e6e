import re

import pytest

import skcrf
from skcrf.cli import main


def test_demo_trains_evaluates_and_tags(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["demo"])
    output, errors = capsys.readouterr()

    assert "generated" in output.splitlines()[0]
    [f1] = re.findall(r"micro avg +\S+ +\S+ +(\S+)", output)
    assert float(f1) > 0.9
    rows = [line.split() for line in output.split("probability\n")[1].splitlines()]
    assert len(rows) >= 3
    assert sum(true == predicted for _, true, predicted, _ in rows) >= len(rows) - 1
    assert all(0.5 < float(probability) <= 1 for *_, probability in rows)
    assert not errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "expected"), [("--version", f"skcrf {skcrf.__version__}"), ("--help", "demo")]
)
def test_information(option, expected, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([option])
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize("arguments", [[], ["dmeo"], ["demo", "extra"]])
def test_wrong_usage_names_the_commands(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "{demo" in capsys.readouterr().err
