"""CoNLL-2002 Spanish in each form that a call takes, with a trained model for each.

All forms hold the same tokens, so their speeds can be compared. Those that the corpus lacks are
made up from it, and serve only for timing. An earlier release runs this module too.
"""

import json
import os
import pickle
from collections.abc import Callable
from functools import cache, cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skcrf
from benchmarks.workloads import word_features
from skcrf import CRFClassifier, HMMClassifier, SpanTagger, datasets, features

N_TRAINING = 1000  # sentences
N_FLOATS = 50
PAGE = 25  # the sentences in a text
TYPES = ["LOC", "MISC", "ORG", "PER"]
PATTERNS = {"number": r"\d+(?:[.,]\d+)*", "acronym": r"\b[A-Z]{2,}\b", "quote": r'"[^"\n]*"'}

Sentence = tuple[list[tuple[str, str]], list[str]]  # its words with their POS, and its tags
Spans = list[tuple[int, int, Any]]


@cache
def read(part: str) -> list[Sentence]:
    path = Path(os.environ["SKCRF_DATA"], f"conll2002-es/esp.{part}.gz")
    rows, tags = datasets.read_conll(path)
    return list(zip(rows, map(datasets.convert_tags, tags), strict=True))


class Forms:
    """Some sentences. Each form is made when it is first asked for, and files go in `folder`."""

    def __init__(self, sentences: list[Sentence], folder: Path) -> None:
        self.folder = folder
        self.rows = [rows for rows, _ in sentences]
        self.words = [[word for word, _ in rows] for rows in self.rows]
        self.y = [tags for _, tags in sentences]
        self.n_tokens = sum(map(len, self.y))

    @cached_property
    def dicts(self) -> list[Any]:
        return [word_features(*map(list, zip(*rows, strict=True))) for rows in self.rows]

    @cached_property
    def partial_y(self) -> list[list[Any]]:
        """The tags of every other token."""
        return [[skcrf.ANY if t % 2 else tag for t, tag in enumerate(tags)] for tags in self.y]

    @cached_property
    def wrong_y(self) -> list[list[str]]:
        return [[tag.replace("MISC", "ORG") for tag in tags] for tags in self.y]

    @cached_property
    def has_types(self) -> np.ndarray:
        """Whether each sentence has an entity of each type."""
        return np.array([[f"B-{kind}" in tags for kind in TYPES] for tags in self.y], dtype=int)

    @cached_property
    def has_person(self) -> np.ndarray:
        return self.has_types[:, TYPES.index("PER")]

    @cached_property
    def graphs(self) -> list[Any]:
        return [skcrf.Graph(x, np.c_[: len(x) - 1, 1 : len(x)]) for x in self.dicts]

    @cached_property
    def arrays(self) -> list[np.ndarray]:
        """Noise around a centre for each tag."""
        rng = np.random.default_rng(0)
        labels = ["O", *(f"{prefix}-{kind}" for prefix in "BI" for kind in TYPES)]
        centres = dict(zip(labels, rng.normal(0, 0.3, (len(labels), N_FLOATS)), strict=True))
        return [rng.normal([centres[tag] for tag in tags]) for tags in self.y]

    @cached_property
    def means(self) -> np.ndarray:
        return np.array([array.mean(axis=0) for array in self.arrays])

    @cached_property
    def frames(self) -> list[pd.DataFrame]:
        return [pd.DataFrame(array).add_prefix("x") for array in self.arrays]

    @cached_property
    def table(self) -> pd.DataFrame:
        ids = np.repeat(np.arange(len(self.y)), list(map(len, self.y)))
        return pd.DataFrame(np.vstack(self.arrays)).add_prefix("x").assign(id=ids)

    @cached_property
    def flat_y(self) -> list[str]:
        return [tag for tags in self.y for tag in tags]

    @cached_property
    def word_table(self) -> pd.DataFrame:
        rows = [(index, *row) for index, rows in enumerate(self.rows) for row in rows]
        return pd.DataFrame(rows, columns=["id", "word", "pos"]).assign(tag=self.flat_y)

    @cached_property
    def texts(self) -> list[str]:
        return [" ".join(words) for words in _pages(self.words)]

    @cached_property
    def spans(self) -> list[Spans]:
        spans = []
        for words, tags in zip(_pages(self.words), _pages(self.y), strict=True):
            starts = [0, *accumulate(len(word) + 1 for word in words)]
            entities = datasets.tags_to_spans(tags)
            spans.append(
                [(starts[first], starts[stop] - 1, kind) for first, stop, kind in entities]
            )
        return spans

    @cached_property
    def nested_spans(self) -> list[Spans]:
        """The first word of each longer entity is a span as well."""
        nested = []
        for text, spans in zip(self.texts, self.spans, strict=True):
            heads = [(start, text.find(" ", start, stop), "HEAD") for start, stop, _ in spans]
            nested.append(spans + [head for head in heads if head[1] >= 0])
        return nested

    @cached_property
    def known_spans(self) -> list[Spans]:
        return [spans[:1] for spans in self.spans]

    def file(self, suffix: str) -> Path:
        path = self.folder / f"{len(self.y)}.{suffix}"
        if not path.exists():
            path.write_text("".join(f"{record}\n" for record in _FILES[suffix](self)), "utf-8")
        return path

    def lines(self, template: str, end: str = "\n") -> list[str]:
        """Return each sentence as text, in which `template` is filled in for each token."""
        return [
            "".join(
                template.format(n=n, word=word, pos=pos, tag=tag) + end
                for n, ((word, pos), tag) in enumerate(zip(rows, tags, strict=True), 1)
            )
            for rows, tags in zip(self.rows, self.y, strict=True)
        ]

    def X_of(self, name: str) -> Any:
        return getattr(self, _MODELS[name][1])

    def y_of(self, name: str) -> Any:
        return getattr(self, _MODELS[name][2])

    def untrained(self, name: str) -> Any:
        return _MODELS[name][0]()

    def model(self, name: str) -> Any:
        """Return a copy of a trained model that has labelled one sentence, and so met no other."""
        model = pickle.loads(_trained(name, self.folder))
        model.predict(Forms(read("train")[:1], self.folder).X_of(name))
        return model

    def saved(self, name: str) -> Path:
        path = self.folder / f"{name}.skcrf"
        if not path.exists():
            skcrf.save(self.model(name), path)
        return path


def held_out(n_sentences: int, folder: Path) -> Forms:
    """Return sentences that no model has met, but for the "full" ones from the 3,400th on."""
    sentences = read("testa") + read("testb") + read("train")[N_TRAINING:]
    copies = pickle.loads(pickle.dumps(sentences[:n_sentences]))  # Strings cache their hashes.
    return Forms(copies, folder)


def _pages(sentences: list[list[str]]) -> list[list[str]]:
    pages = (sentences[start : start + PAGE] for start in range(0, len(sentences), PAGE))
    return [[item for sentence in page for item in sentence] for page in pages]


_FILES: dict[str, Callable[[Forms], Any]] = {
    "conll": lambda d: d.lines("{word} {tag}"),
    "conllu": lambda d: d.lines("{n}\t{word}\t{word}\t{tag}\t{pos}\t_\t0\tdep\t_\t_"),
    "crfsuite": lambda d: (
        lines.replace(":", r"\:") for lines in d.lines("{tag}\tw={word}\tpos={pos}\tn={n}\tbias")
    ),
    "tagged": lambda d: d.lines("{word}/{tag}", end=" "),
    "txt": lambda d: map(" ".join, d.words),
    "records.jsonl": lambda d: (
        json.dumps({"tokens": words, "ner_tags": tags})
        for words, tags in zip(d.words, d.y, strict=True)
    ),
    "jsonl": lambda d: (
        json.dumps({"text": text, "label": spans})
        for text, spans in zip(d.texts, d.spans, strict=True)
    ),
}


def _from_words(**options: Any) -> Any:
    return make_pipeline(features.TokenFeaturizer(**options), CRFClassifier())


def _gazetteers() -> dict[str, list[str]]:
    """Return the training split's entities by their type."""
    names: dict[str, list[str]] = {kind: [] for kind in TYPES}
    for rows, tags in read("train"):
        for start, stop, kind in datasets.tags_to_spans(tags):
            names[kind].append(" ".join(word for word, _ in rows[start:stop]))
    return names


def _windows() -> Any:
    return make_pipeline(features.WindowFeatures(offsets=(-1, 1), sizes=(5,)), CRFClassifier())


def _token_scores() -> Any:
    return make_pipeline(features.TokenScores(LogisticRegression()), CRFClassifier())


# By name: how to make the estimator, and the forms of its X and y.
_MODELS: dict[str, tuple[Callable[[], Any], str, str]] = {
    "dicts": (CRFClassifier, "dicts", "y"),
    "full, dicts": (CRFClassifier, "dicts", "y"),
    "full, words": (_from_words, "words", "y"),
    "L1": (lambda: CRFClassifier(c1=0.1, c2=0.1), "dicts", "y"),
    "constraints": (lambda: CRFClassifier(constraints="bio"), "dicts", "y"),
    "edges": (lambda: CRFClassifier(edge_features="all"), "dicts", "y"),
    "one edge key": (lambda: CRFClassifier(edge_features=["pos"]), "dicts", "y"),
    "order=2": (lambda: CRFClassifier(order=2), "dicts", "y"),
    "class weights": (lambda: CRFClassifier(class_weight="balanced"), "dicts", "y"),
    "partial labels": (CRFClassifier, "dicts", "partial_y"),
    "sgd": (lambda: CRFClassifier(solver="sgd", random_state=0), "dicts", "y"),
    "CV": (lambda: skcrf.CRFClassifierCV(c2s=(0.1, 1.0), cv=2), "dicts", "y"),
    "MEMM": (skcrf.MEMMClassifier, "dicts", "y"),
    "hidden": (lambda: skcrf.HiddenCRFClassifier(random_state=0), "dicts", "has_person"),
    "graph": (skcrf.GraphCRFClassifier, "graphs", "y"),
    "HMM": (HMMClassifier, "dicts", "y"),
    "words": (_from_words, "words", "y"),
    "gazetteers": (lambda: _from_words(gazetteers=_gazetteers()), "words", "y"),
    "arrays": (CRFClassifier, "arrays", "y"),
    "frames": (CRFClassifier, "frames", "y"),
    "table": (lambda: skcrf.TableClassifier(by="id"), "table", "flat_y"),
    "windows": (_windows, "arrays", "y"),
    "token scores": (_token_scores, "arrays", "y"),
    "stacked": (lambda: skcrf.StackedCRFClassifier(LogisticRegression()), "arrays", "y"),
    "Gaussian HMM": (HMMClassifier, "arrays", "y"),
    "Baum-Welch": (HMMClassifier, "arrays", "partial_y"),
    "Boltzmann": (skcrf.ConditionalBoltzmannMachine, "means", "has_types"),
    "text": (SpanTagger, "texts", "spans"),
    "patterns": (lambda: SpanTagger(patterns=PATTERNS, blanks=True), "texts", "spans"),
    "nested": (SpanTagger, "texts", "nested_spans"),
}


@cache
def _trained(name: str, folder: Path) -> bytes:
    sentences = read("train") if name.startswith("full") else read("train")[:N_TRAINING]
    forms = Forms(sentences, folder)
    return pickle.dumps(forms.untrained(name).fit(forms.X_of(name), forms.y_of(name)))
