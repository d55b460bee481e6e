"""The conditional Boltzmann machine on yeast, emotions and shifted images.

All but "shifts" need the corpora in SKCRF_DATA. Only "test" reads the test files.
"""

import argparse
import os
import time
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, hamming_loss
from sklearn.model_selection import KFold, cross_val_score
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.chains import Rows, print_table
from skcrf import ConditionalBoltzmannMachine
from skcrf.datasets import make_shifted_images

N_LABELS = {"yeast": 14, "emotions": 6}
FOLDS = KFold(3, shuffle=True, random_state=0)


def load(name: str, subset: str) -> tuple[np.ndarray, np.ndarray]:
    if not os.environ.get("SKCRF_DATA"):
        raise SystemExit("Set SKCRF_DATA to the folder of the corpora.")
    path = Path(os.environ["SKCRF_DATA"], name, f"{name}-{subset}.arff.gz")
    table = np.loadtxt(path, delimiter=",", comments="@")
    return table[:, : -N_LABELS[name]], table[:, -N_LABELS[name] :].astype(int)


def defaults() -> Rows:
    """Cross-validated exact match on the training files."""
    yield ["c2", "coupling_penalty", *N_LABELS, "mean"]
    sets = [load(name, "train") for name in N_LABELS]
    for c2, share in product((3, 10, 30, 100), (0.1, 0.01)):
        machine = ConditionalBoltzmannMachine(c2=c2, coupling_penalty=share)
        model = make_pipeline(StandardScaler(), machine)
        scores = [cross_val_score(model, X, Y, cv=FOLDS).mean() for X, Y in sets]
        yield [c2, str(share), *scores, np.mean(scores)]


def test() -> Rows:
    yield ["data", "model", "exact match", "Hamming loss", "micro F1", "fit, CPU seconds"]
    plain = LogisticRegression(max_iter=1000)
    alike = LogisticRegression(C=0.5 / ConditionalBoltzmannMachine().c2, max_iter=1000)
    models = {
        "independent logistic regressions": MultiOutputClassifier(plain),
        "independent, with the machine's penalty": MultiOutputClassifier(alike),
        "classifier chain": ClassifierChain(plain),
        "chain, with the machine's penalty": ClassifierChain(alike),
        "Boltzmann machine": ConditionalBoltzmannMachine(),
        "`max_exact_labels=0`": ConditionalBoltzmannMachine(max_exact_labels=0, random_state=0),
        "`n_hidden=8`": ConditionalBoltzmannMachine(n_hidden=8, random_state=0),
    }
    for name in N_LABELS:
        (X, Y), (X_test, Y_test) = load(name, "train"), load(name, "test")
        for title, model in models.items():
            started = time.process_time()
            pipeline = make_pipeline(StandardScaler(), model).fit(X, Y)
            seconds = f"{time.process_time() - started:.2f}"
            found = pipeline.predict(X_test)
            scores = accuracy_score(Y_test, found), hamming_loss(Y_test, found)
            yield [name, title, *scores, f1_score(Y_test, found, average="micro"), seconds]


def approximations() -> Rows:
    """Contrastive divergence and Gibbs sampling against exact answers, on held-out rows."""
    yield ["data", "log p, exact", "log p, CD", "same best set", "mean error of marginals", "most"]
    for name in N_LABELS:
        X, Y = load(name, "train")
        train, held = next(FOLDS.split(X))
        X = StandardScaler().fit(X[train]).transform(X)
        exact = ConditionalBoltzmannMachine().fit(X[train], Y[train])
        rough = ConditionalBoltzmannMachine(max_exact_labels=0, random_state=0)
        rough.fit(X[train], Y[train]).set_params(max_exact_labels=16)
        X, Y = X[held], Y[held]
        log_p = [model.log_likelihood(X, Y).mean() for model in (exact, rough)]
        best, marginals = exact.predict(X), exact.predict_proba(X)
        errors = abs(exact.set_params(max_exact_labels=0).predict_proba(X) - marginals)
        yield [name, *log_p, exact.score(X, best), errors.mean(), errors.max()]


def shifts() -> Rows:
    """Whole images right, of 500 new ones."""
    yield ["three_way", "some shift of the input", "the shift of one example pair"]
    X, Y, directions = make_shifted_images(2000, random_state=0)
    X_test, Y_test, wanted = make_shifted_images(500, random_state=1)
    examples = np.unique(directions, return_index=True)[1][wanted]
    images = X_test.reshape(-1, 5, 5)
    moved = np.stack([np.roll(images, *move) for move in product((-1, 1), (1, 2))])
    for three_way in (False, True):
        model = ConditionalBoltzmannMachine(
            c2=0.1, n_hidden=8, three_way=three_way, n_epochs=20, random_state=0
        ).fit(X, Y)
        is_shift = (moved == model.predict(X_test).reshape(images.shape)).all(axis=(2, 3)).any(0)
        copied = model.predict(X_test, hidden=model.hidden_proba(X[examples], Y[examples]))
        yield [three_way, is_shift.mean(), accuracy_score(Y_test, copied)]


def main() -> None:
    experiments = {run.__name__: run for run in (defaults, test, approximations, shifts)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.multilabel", description=__doc__)
    parser.add_argument("name", choices=experiments)
    print_table(experiments[parser.parse_args().name]())


if __name__ == "__main__":
    main()
