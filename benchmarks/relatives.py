"""The CRF beside its relatives, as Markdown tables.

All but label_bias and order need the corpora in SKCRF_DATA. Settings are the defaults except as
shown.
"""

import argparse
import gzip
import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.chains import Rows, print_table
from skcrf import CRFClassifier, HiddenCRFClassifier, HMMClassifier, MEMMClassifier, metrics
from skcrf.datasets import fetch_ud_english_ewt, make_gestures, make_label_bias
from skcrf.features import PerToken, TokenFeaturizer


def tagging() -> Rows:
    """Token accuracy on the UPOS tags of the English Web Treebank, from train to dev."""
    (words, y), (words_dev, y_dev) = map(fetch_ud_english_ewt, ["train", "dev"])
    bare = FunctionTransformer(lambda X: [[{"word": word} for word in x] for x in X])
    features = [
        (step.fit_transform(words), step.transform(words_dev)) for step in (bare, TokenFeaturizer())
    ]
    yield ["model", "the word alone", "`TokenFeaturizer()`"]
    for model in [
        HMMClassifier(),
        HMMClassifier(order=2),
        MEMMClassifier(c2=0.1, tol=1e-2),
        CRFClassifier(c2=0.1, tol=1e-2),
    ]:
        yield [f"`{model}`", *(model.fit(X, y).score(X_dev, y_dev) for X, X_dev in features)]


def label_bias() -> Rows:
    """Errors on rib and rob: the mean of 10 draws of 2,000 training and 500 test sequences."""
    yield ["share of rib", "model", "token error", "sequence error"]
    for share, model in product([0.5, 0.75], [MEMMClassifier(), CRFClassifier()]):
        scores = []
        for seed in range(10):
            X, y = make_label_bias(2500, rib_share=share, random_state=seed)
            pair = y[2000:], model.fit(X[:2000], y[:2000]).predict(X[2000:])
            scores.append(
                [metrics.flat_accuracy_score(*pair), metrics.sequence_accuracy_score(*pair)]
            )
        yield [str(share), f"`{model}`", *(1 - np.mean(scores, axis=0))]


def read_vowels(part: str) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the frames and the speakers of "TRAIN" or "TEST"."""
    path = Path(os.environ["SKCRF_DATA"], "japanese-vowels", f"JapaneseVowels_{part}.ts.gz")
    with gzip.open(path, "rt") as file:
        rows = [line.split(":") for line in file if line.strip() and line[0] not in "#@"]
    X = [np.array([series.split(",") for series in row[:-1]], dtype=float).T for row in rows]
    return X, np.array([int(row[-1]) for row in rows])


def vowel_settings() -> Rows:
    """Three-fold cross-validation on the training set of Japanese Vowels, with one start."""
    X, y = read_vowels("TRAIN")
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    yield ["n_states", "c2", "accuracy", "log loss"]
    for n_states, c2 in product([1, 2, 3], [0.01, 0.1, 1.0]):
        model = HiddenCRFClassifier(n_states=n_states, c2=c2, n_init=1, random_state=0)
        scores = cross_validate(model, X, y, cv=folds, scoring=["accuracy", "neg_log_loss"])
        accuracy, loss = scores["test_accuracy"].mean(), -scores["test_neg_log_loss"].mean()
        yield [n_states, str(c2), accuracy, loss]


def whole_sequence_models() -> Iterator[tuple[str, Any]]:
    mean = FunctionTransformer(lambda X: np.array([x.mean(axis=0) for x in X]))
    regression = make_pipeline(mean, StandardScaler(), LogisticRegression())
    yield "logistic regression on the standardized mean frame", regression
    yield "`HiddenCRFClassifier(random_state=0)`", HiddenCRFClassifier(random_state=0)
    scaled = make_pipeline(PerToken(StandardScaler()), HiddenCRFClassifier(random_state=0))
    yield "the same after `PerToken(StandardScaler())`", scaled


def _accuracies(train: Any, test: Any) -> Rows:
    yield ["model", "accuracy"]
    for name, model in whole_sequence_models():
        yield [name, model.fit(*train).score(*test)]


def vowels() -> Rows:
    """The speaker of each test utterance of Japanese Vowels."""
    return _accuracies(read_vowels("TRAIN"), read_vowels("TEST"))


def order() -> Rows:
    """The direction of a circle, from 200 training sequences to 1,000 others."""
    return _accuracies(make_gestures(200, random_state=0), make_gestures(1000, random_state=1))


EXPERIMENTS = {f.__name__: f for f in (tagging, label_bias, vowel_settings, vowels, order)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.relatives", description=__doc__)
    parser.add_argument("name", nargs="?", choices=EXPERIMENTS, help="(default: all)")
    chosen = parser.parse_args().name
    for name in [chosen] if chosen else EXPERIMENTS:
        print(f"\n{name}: {EXPERIMENTS[name].__doc__}\n")
        print_table(EXPERIMENTS[name]())


if __name__ == "__main__":
    main()
