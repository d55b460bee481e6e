"""Accuracy on whole documents: nested spans, calibration, patterns, blanks and Chinese words.

SKCRF_DATA=... python -m benchmarks.documents [litbank] [meddocan] [chinese]
"""

import gzip
import os
import re
import sys
import tarfile
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from skcrf import SpanTagger
from skcrf.datasets import read_annotations, read_conllu
from skcrf.metrics import entity_f1_score

Annotated = tuple[list[str], list[list[tuple[int, int, str]]]]

EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
EMAIL_TYPE = "CORREO_ELECTRONICO"


def load_brat(corpus: str, folder: str) -> Annotated:
    with TemporaryDirectory() as unpacked:
        with tarfile.open(Path(os.environ["SKCRF_DATA"], corpus, "brat.tar.gz")) as archive:
            archive.extractall(unpacked, filter="data")
        return read_annotations(Path(unpacked, folder))


def load_chinese(split: str) -> Annotated:
    """Return the raw sentences, with a span for each word."""
    path = Path(os.environ["SKCRF_DATA"], f"ud-chinese-gsdsimp/zh_gsdsimp-ud-{split}.conllu.gz")
    with gzip.open(path, "rt", encoding="utf-8") as file:
        texts = [line[9:-1] for line in file if line.startswith("# text = ")]
    spans = []
    for text, words in zip(texts, read_conllu(path)[0], strict=True):
        spans.append([])
        stop = 0
        for word in words:
            start = text.index(word, stop)
            stop = start + len(word)
            spans[-1].append((start, stop, "WORD"))
    return texts, spans


def calibration_error(tagger: SpanTagger, test: Annotated) -> float:
    """Return the mean gap between probability and precision, over ten bins of equal width."""
    pairs = zip(tagger.predict(test[0]), test[1], strict=True)
    outcomes = [(span.probability, span[:3] in true) for found, true in pairs for span in found]
    probabilities, are_right = np.transpose(outcomes)
    bins = np.minimum(10 * probabilities, 9).astype(int)
    return np.abs(np.bincount(bins, probabilities - are_right)).sum() / len(bins)


def litbank() -> None:
    texts, spans = load_brat("litbank", "brat")
    test = texts[80:], spans[80:]
    for overlaps in "nested", "longest":
        tagger = SpanTagger(overlaps=overlaps).fit(texts[:80], spans[:80])
        with_threshold = tagger.set_params(threshold=0.3).score(*test)
        best = tagger.set_params(threshold=None).score(*test)
        print(f"  {overlaps}: F1 {best:.4f}, and {with_threshold:.4f} with threshold=0.3")
    tagger = SpanTagger().fit(texts[:60], spans[:60])
    before = calibration_error(tagger, test)
    after = calibration_error(tagger.calibrate(texts[60:80], spans[60:80]), test)
    print(f"  calibration error: {before:.4f} before, and {after:.4f} after")


def meddocan() -> None:
    texts, spans = load_brat("meddocan", "train")
    test_texts, test_spans = load_brat("meddocan", "test")
    matches = [[(*own.span(), EMAIL_TYPE) for own in re.finditer(EMAIL, t)] for t in test_texts]
    # Few documents give very different scores, so that figure is the mean of five disjoint samples.
    for samples in [slice(first, None, 25) for first in range(5)], [slice(None)]:
        for options, known in [
            ({}, None),
            ({"blanks": True}, None),
            ({"patterns": {"email": EMAIL}}, None),
            ({"patterns": {"email": EMAIL}}, matches),
        ]:
            scores = []
            for sample in samples:
                tagger = SpanTagger(**options).fit(texts[sample], spans[sample])
                found = tagger.predict(test_texts, known)
                email = entity_f1_score(test_spans, found, labels=[EMAIL_TYPE])
                scores.append([entity_f1_score(test_spans, found), email])
            overall, email = np.mean(scores, axis=0)
            name = ", ".join(
                [f"{len(texts[sample])} documents", *options, *["known"] * bool(known)]
            )
            print(f"  {name}: F1 {overall:.4f}, e-mail {email:.4f}", flush=True)


def chinese() -> None:
    train = load_chinese("dev")
    for scheme in None, "bio":
        tagger = SpanTagger().set_params(tagger__crfclassifier__constraints=scheme).fit(*train)
        print(f"  {tagger.scheme_}: F1 {tagger.score(*load_chinese('test')):.4f}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* do not start and stop at the borders of tokens")
    benchmarks = {"litbank": litbank, "meddocan": meddocan, "chinese": chinese}
    for chosen in sys.argv[1:] or benchmarks:
        print(chosen, flush=True)
        benchmarks[chosen]()
