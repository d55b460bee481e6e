"""Entity F1 on Universal NER English from raw text, against the same model on the given tokens.

SKCRF_DATA=... python -m benchmarks.raw_text

It trains on the development split and scores the test split, each by its character offsets.
"""

import gzip
import os
import warnings
from pathlib import Path

from skcrf import SpanTagger
from skcrf.datasets import read_conll, tags_to_spans

Offsets = list[tuple[int, int]]
Spans = list[tuple[int, int, object]]


def load(split: str) -> tuple[list[str], list[Spans], dict[str, Offsets]]:
    """Return the raw sentences, their spans, and the corpus's own tokens of each."""
    path = Path(os.environ["SKCRF_DATA"]) / f"uner-english-ewt/en_ewt-ud-{split}.iob2.gz"
    with gzip.open(path, "rt", encoding="utf-8") as file:
        texts = [line[9:-1] for line in file if line.startswith("# text = ")]
    spans, tokens = [], {}
    for text, words, tags in zip(texts, *read_conll(path, columns=[1], label=2), strict=True):
        offsets, stop = [], 0
        for word in words:
            start = text.index(word, stop)
            offsets.append((start, stop := start + len(word)))
        spans.append([(offsets[a][0], offsets[b - 1][1], x) for a, b, x in tags_to_spans(tags)])
        tokens[text] = offsets
    return texts, spans, tokens


def main() -> None:
    (texts, spans, tokens), (test_texts, test_spans, test_tokens) = load("dev"), load("test")
    tokenizers = {"given": (tokens | test_tokens).get, "between blanks": r"\S+", "default": None}
    print("| tokens | training spans off their borders | F1 | F1 with threshold=0.3 |")
    print("| --- | --- | --- | --- |")
    for name, tokenizer in tokenizers.items():
        with warnings.catch_warnings(record=True) as caught:
            tagger = SpanTagger(tokenizer=tokenizer).fit(texts, spans)
        n_misfits = str(caught[0].message).split()[0] if caught else 0
        scores = [tagger.set_params(threshold=t).score(test_texts, test_spans) for t in (None, 0.3)]
        print(f"| {name} | {n_misfits} | {scores[0]:.3f} | {scores[1]:.3f} |")


if __name__ == "__main__":
    main()
