"""What each option of the chain does to accuracy, as Markdown tables.

Needs the corpora in SKCRF_DATA. Every fit has tol=1e-3, and otherwise the defaults except as shown.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise, product
from typing import Any

import numpy as np

from benchmarks import workloads
from skcrf import ANY, CRFClassifier, metrics
from skcrf.datasets import convert_tags

TOL = 1e-3

Labels = list[list[Any]]
Rows = Iterator[list[Any]]  # the heading, and then a row for each model

load = cache(workloads.load)


def edges() -> Rows:
    """Features that also weigh label pairs, on chunk."""
    X, y, X_test, y_test = load("chunk")
    yield ["`edge_features`", "edge weights", "chunk F1"]
    for keys in (None, ["pos[0:1]"], ["pos[0:1]", "pos[-1:1]"]):
        crf = CRFClassifier(edge_features=keys, tol=TOL).fit(X, y)
        n_weights = len(crf.edge_features_) if keys else 0
        yield [f"`{keys}`", f"{n_weights:,}", metrics.entity_f1_score(y_test, crf.predict(X_test))]


def second_order() -> Rows:
    """First and second order, on ocr."""
    X, y, X_test, y_test = load("ocr")
    yield ["`order`", "letter accuracy", "word accuracy"]
    for order in (1, 2):
        predicted = CRFClassifier(order=order, tol=TOL).fit(X, y).predict(X_test)
        scores = metrics.flat_accuracy_score, metrics.sequence_accuracy_score
        yield [order, *(score(y_test, predicted) for score in scores)]


def noun_phrases() -> Rows:
    """Noun phrases of CoNLL-2000, with settings chosen on the last fifth of the training file."""
    X, y, X_test, y_test = load("chunk")
    y, y_test = (
        _relabel(part, lambda tag: tag if tag[2:] == "NP" else "O") for part in (y, y_test)
    )
    cut = len(X) * 4 // 5
    crf = CRFClassifier(order=2, edge_features="all", tol=TOL)
    yield ["scored on", "`c2`", "`all_possible_states`", "precision", "recall", "F1"]
    f1 = {}
    for c2, all_states in product((0.25, 1.0), (False, True)):
        crf.set_params(c2=c2, all_possible_states=all_states).fit(X[:cut], y[:cut])
        scores = _entity_scores(y[cut:], crf.predict(X[cut:]))
        f1[c2, all_states] = scores[-1]
        yield ["held-out fifth", f"{c2:g}", all_states, *scores]
    c2, all_states = max(f1, key=f1.__getitem__)
    crf.set_params(c2=c2, all_possible_states=all_states).fit(X, y)
    yield ["test file", f"{c2:g}", all_states, *_entity_scores(y_test, crf.predict(X_test))]


def partial_labels() -> Rows:
    """Each training label of ner hidden with probability one half."""
    X, y, X_test, y_test = load("ner")

    def hidden_as(stand_in: Any) -> Labels:
        rng = np.random.default_rng(0)  # the same tokens for each stand-in
        return _relabel(y, lambda tag: stand_in if rng.random() < 0.5 else tag)

    yield ["training labels", "precision", "recall", "entity F1"]
    variants = {
        "all": y,
        "half, the rest `ANY`": hidden_as(ANY),
        "half, the rest `O`": hidden_as("O"),
    }
    for title, labels in variants.items():
        yield [
            title,
            *_entity_scores(y_test, CRFClassifier(tol=TOL).fit(X, labels).predict(X_test)),
        ]


def class_weight() -> Rows:
    """Precision and recall on ner, as entity labels get heavier."""
    X, y, X_test, y_test = load("ner")
    heavy = {
        "all entities": {tag for tags in y for tag in tags} - {"O"},
        "MISC": {"B-MISC", "I-MISC"},
    }
    yield ["labels", "weight", "entity P / R", "entity F1", "entity token P / R", "MISC P / R"]
    for title, weight in [("all entities", 1), *product(heavy, (4, 16))]:
        crf = CRFClassifier(class_weight=dict.fromkeys(heavy[title], weight), tol=TOL)
        predicted = crf.fit(X, y).predict(X_test)
        *entities, f1 = _entity_scores(y_test, predicted)
        inside = [_relabel(labels, lambda tag: tag != "O") for labels in (y_test, predicted)]
        tokens = [
            score(*inside, labels=[True], average="micro")
            for score in (metrics.flat_precision_score, metrics.flat_recall_score)
        ]
        misc = _entity_scores(y_test, predicted, labels=["MISC"])[:2]
        pairs = [
            f"{precision:.3f} / {recall:.3f}" for precision, recall in (entities, tokens, misc)
        ]
        yield [title, weight, pairs[0], f1, *pairs[1:]]


def constraints() -> Rows:
    """The rules of BIO on ner, with its tags repaired."""
    X, y, X_test, y_test = load("ner")
    y, y_test = ([convert_tags(tags) for tags in part] for part in (y, y_test))
    yield ["`constraints`", "ill-formed sentences", "entity F1"]
    for rules in (None, "bio"):
        predicted = CRFClassifier(constraints=rules, tol=TOL).fit(X, y).predict(X_test)
        n_ill_formed = sum(tags != convert_tags(tags) for tags in predicted)
        yield [f"`{rules!r}`", n_ill_formed, metrics.entity_f1_score(y_test, predicted)]


def batches() -> Rows:
    """One pass of partial_fit over ner in the order of its file, beside fit."""
    X, y, X_test, y_test = load("ner")
    online = CRFClassifier(tol=TOL)
    for start, stop in pairwise(np.linspace(0, len(X), 11, dtype=int)):
        online.partial_fit(X[start:stop], y[start:stop])
    models = {
        "`fit`": CRFClassifier(tol=TOL).fit(X, y),
        "`partial_fit`, 10 batches": online,
        "`fit` on the last batch alone": CRFClassifier(tol=TOL).fit(X[start:], y[start:]),
    }
    yield ["training", "precision", "recall", "entity F1"]
    for title, crf in models.items():
        yield [title, *_entity_scores(y_test, crf.predict(X_test))]


EXPERIMENTS = {
    run.__name__: run
    for run in (
        edges,
        second_order,
        noun_phrases,
        partial_labels,
        class_weight,
        constraints,
        batches,
    )
}


def _relabel(y: Labels, change: Callable[[str], Any]) -> Labels:
    return [[change(tag) for tag in tags] for tags in y]


def _entity_scores(y_true: Labels, y_pred: Labels, **options: Any) -> list[float]:
    scores = metrics.entity_precision_score, metrics.entity_recall_score, metrics.entity_f1_score
    return [score(y_true, y_pred, **options) for score in scores]


def print_table(rows: Rows) -> None:
    """Print a heading and its rows as Markdown, each as soon as it is known."""
    for number, row in enumerate(rows):
        cells = [f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row]
        print(f"| {' | '.join(cells)} |", flush=True)
        if number == 0:
            print("|" + " --- |" * len(row))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chains", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(EXPERIMENTS)} (default: all)")
    names = parser.parse_args().names or list(EXPERIMENTS)
    if unknown := [name for name in names if name not in EXPERIMENTS]:
        parser.error(
            f"there is no experiment {unknown[0]!r}. Choose from {', '.join(EXPERIMENTS)}."
        )
    for name in names:
        print(f"\n{name}: {EXPERIMENTS[name].__doc__}\n")
        print_table(EXPERIMENTS[name]())


if __name__ == "__main__":
    main()
