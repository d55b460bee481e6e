"""The ``skcrf`` command."""

import argparse
import time
from collections.abc import Sequence
from typing import Any

from skcrf import CRFClassifier, __version__
from skcrf.datasets import make_addresses
from skcrf.metrics import entity_classification_report, sequence_accuracy_score


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command with the arguments `argv`, by default those of the process."""
    parser = argparse.ArgumentParser(
        prog="skcrf", description="Conditional random fields for scikit-learn."
    )
    parser.add_argument("--version", action="version", version=f"skcrf {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    summary = "train, evaluate and show a tagger on generated postal addresses"
    commands.add_parser("demo", help=summary, description=summary).set_defaults(run=_demo)

    options = parser.parse_args(argv)
    options.run(options)


def _demo(options: argparse.Namespace) -> None:
    n_train, n_test = 2000, 500
    addresses, y = make_addresses(n_train + n_test, random_state=0)
    X = [_address_features(tokens) for tokens in addresses]
    print("The data are generated: made-up postal addresses, which are easier than real ones.\n")

    start = time.perf_counter()
    crf = CRFClassifier(c2=0.1).fit(X[:n_train], y[:n_train])
    seconds = time.perf_counter() - start
    print(f"Trained on {n_train} addresses in {seconds:.2f} s ({crf.n_iter_} iterations).\n")

    predicted = crf.predict(X[n_train:])
    print(f"Whole fields found in {n_test} held-out addresses:\n")
    print(entity_classification_report(y[n_train:], predicted))
    print(f"Addresses without a mistake: {sequence_accuracy_score(y[n_train:], predicted):.1%}\n")

    print("The first held-out address:\n")
    print(f"  {'token':<16}{'true':<14}{'predicted':<14}probability")
    [marginals] = crf.predict_proba([X[n_train]])
    for token, true, label, row in zip(
        addresses[n_train], y[n_train], predicted[0], marginals, strict=True
    ):
        print(f"  {token:<16}{true:<14}{label:<14}{row[list(crf.classes_).index(label)]:.3f}")


def _address_features(tokens: list[str]) -> list[dict[str, Any]]:
    words = ["<start>", *(token.lower() for token in tokens), "<end>"]
    return [
        {
            "word": word,
            "previous": previous,
            "next": following,
            "suffix": word[-3:],
            "shape": "".join("9" if c.isdigit() else "a" if c.isalpha() else c for c in word),
        }
        for previous, word, following in zip(words, words[1:], words[2:], strict=False)
    ]
