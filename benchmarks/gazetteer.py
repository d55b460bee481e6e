"""What a gazetteer adds to the F1, and what a large one costs a `Tagger` that has just started.

SKCRF_DATA=... python -m benchmarks.gazetteer DICT [--development]

DICT is the file dict.txt of the package jieba. Chinese words are learned from the raw text of the
treebank's dev file. Spanish entities are learned from 2,000 sentences, with the names in the rest
of the training file as gazetteers. Compile the package first (python -m compileall skcrf).
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import skcrf
from benchmarks.documents import load_chinese
from skcrf.datasets import read_conll, tags_to_spans
from skcrf.features import TokenFeaturizer
from skcrf.metrics import entity_f1_score

N_SPANISH = 2000  # sentences to train on
N_ROUNDS = 5

# It prints the most memory that the process has held, in KiB.
FIRST_ANSWER = """
import re, sys, skcrf
skcrf.Tagger(sys.argv[1]).predict([sys.argv[2]])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def first_answer(tagger: skcrf.SpanTagger, text: str) -> str:
    """Return the least seconds and the most memory of a new process that tags one text."""
    seconds = []
    kibibytes = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.skcrf"
        skcrf.save(tagger, path)
        size = path.stat().st_size
        for _ in range(N_ROUNDS):
            start = time.perf_counter()
            printed = subprocess.check_output([sys.executable, "-c", FIRST_ANSWER, path, text])
            seconds.append(time.perf_counter() - start)
            kibibytes.append(int(printed))
    return f"{size / 1e6:.1f} MB | {min(seconds):.2f} s | {max(kibibytes) * 1024 / 1e6:.0f} MB"


def chinese_words(dictionary: Path, development: bool) -> None:
    words = [line.split()[0] for line in dictionary.read_text(encoding="utf-8").splitlines()]
    texts, spans = load_chinese("dev")
    print("| Chinese words: entries | F1 | file | first answer | peak memory |")
    print("| --- | --- | --- | --- | --- |")
    for entries in [], words:
        featurizer = TokenFeaturizer(gazetteers={"word": entries} if entries else None)
        crf = skcrf.CRFClassifier(c2=0.1)
        tagger = skcrf.SpanTagger(make_pipeline(featurizer, crf)).fit(texts, spans)
        if development:
            f1 = cross_val_score(tagger, texts, spans, cv=5).mean()
        else:
            f1 = tagger.score(*load_chinese("test"))
        print(f"| {len(entries):,} | {f1:.3f} | {first_answer(tagger, texts[0])} |")


def spanish_entities(development: bool) -> None:
    folder = Path(os.environ["SKCRF_DATA"]) / "conll2002-es"
    X, y = read_conll(folder / "esp.train.gz", columns=[0], encoding="latin-1")
    test = folder / ("esp.testa.gz" if development else "esp.testb.gz")
    X_test, y_test = read_conll(test, columns=[0], encoding="latin-1")
    names: dict[str, set[str]] = {}
    for words, tags in zip(X[N_SPANISH:], y[N_SPANISH:], strict=True):
        for start, stop, kind in tags_to_spans(tags):
            names.setdefault(kind, set()).add(" ".join(words[start:stop]))

    print("\n| Spanish entities: entries | F1 |\n| --- | --- |")
    for gazetteers in {}, names:
        model = make_pipeline(TokenFeaturizer(gazetteers=gazetteers), skcrf.CRFClassifier(c2=0.1))
        f1 = entity_f1_score(y_test, model.fit(X[:N_SPANISH], y[:N_SPANISH]).predict(X_test))
        print(f"| {sum(map(len, gazetteers.values())):,} | {f1:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dictionary", type=Path)
    parser.add_argument("--development", action="store_true", help="leave the test files unread")
    options = parser.parse_args()
    chinese_words(options.dictionary, options.development)
    spanish_entities(options.development)


if __name__ == "__main__":
    main()
