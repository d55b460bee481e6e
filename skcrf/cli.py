"""The ``skcrf`` command. What only some commands need, they import themselves."""

import argparse
import io
import os
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, BinaryIO

import joblib

from skcrf import CRFClassifier, __version__
from skcrf._atomic import check_replaceable, replacing
from skcrf._spans import parse_tags
from skcrf.datasets import make_addresses
from skcrf.datasets._conll import Corpus, parse_conll, parse_conllu
from skcrf.datasets._tagging import CONLLU_LABELS, Label, labels_of, tagged_text, tokens_of
from skcrf.features import TokenFeaturizer

_TRUST = "MODEL is a joblib file, and loading one runs code: use only models that you trust."
_FAILED, _INTERRUPTED, _PIPE_CLOSED = 1, 130, 141  # the last two are the shell's 128 + signal


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with the arguments `argv`, by default those of the process.

    Returns
    -------
    int
        The exit status.
    """
    options = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("error", "Interrupted.")
        return _INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return _PIPE_CLOSED
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
        return _FAILED
    except (ValueError, TypeError, MemoryError) as error:
        _say("error", str(error).replace("encoding='latin-1'", "--encoding latin-1") or repr(error))
        return _FAILED
    return 0


def _say(kind: str, message: object) -> None:
    print(f"skcrf: {kind}:", *str(message).splitlines(), file=sys.stderr)


def _drop_output() -> None:
    """Keep Python from trying the closed pipe once more as it exits."""
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="skcrf", description="Conditional random fields for scikit-learn.", epilog=_TRUST
    )
    parser.add_argument("--version", action="version", version=f"skcrf {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    def command(run: Any, summary: str, epilog: str | None = _TRUST) -> Any:
        name = run.__name__.lstrip("_")
        added = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        added.set_defaults(run=run)
        return added.add_argument

    command(_demo, "train, evaluate and show a tagger on generated postal addresses", None)
    train = command(_train, "train a tagger on a labelled file")
    tag = command(_tag, "write a file to standard output with its predicted labels")
    evaluate = command(_evaluate, "score a tagger on a labelled file")

    file = "a CoNLL or CoNLL-U file, which may end in .gz; - is standard input"
    for add in (tag, evaluate):
        add("model", metavar="MODEL", help="a model that skcrf train wrote")
    tag("file", metavar="FILE", nargs="?", default="-", help=f"{file}, and the default")
    for add in (train, evaluate):
        add("file", metavar="FILE", help=file)
    train("-o", "--output", metavar="MODEL", required=True, help="where to save the model")
    for add in (train, tag, evaluate):
        add(
            "--format",
            choices=["conll", "conllu"],
            help="default: conllu if FILE ends in .conllu or .conllu.gz or the label column has a "
            "name, else conll",
        )
        add(
            "--label",
            metavar="COLUMN",
            type=_label,
            help=f"the label column: a number from 0 in CoNLL, or {', '.join(CONLLU_LABELS)} in "
            f"CoNLL-U (default: {'the last, or upos' if add is train else 'as in training'})",
        )
        add("--encoding", type=_encoding, default="utf-8", help="of FILE (default: utf-8)")
    train("--c1", type=float, default=0.0, help="the L1 penalty (default: %(default)s)")
    train("--c2", type=float, default=0.1, help="the L2 penalty (default: %(default)s)")
    train("--max-iter", type=int, default=CRFClassifier().max_iter, help="default: %(default)s")
    train("--n-jobs", type=int, help="threads; -1 is one per core (default: 1)")
    train("-q", "--quiet", action="store_true", help="show no progress on standard error")
    return parser


def _label(text: str) -> Label:
    if text.lower() in CONLLU_LABELS:
        return text.lower()
    if not text.removeprefix("-").isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is no number, nor one of {CONLLU_LABELS}")
    return int(text)


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name


def _read(options: argparse.Namespace, trained: Label | None = None) -> tuple[Corpus, Label]:
    """Return FILE and its label column. `trained` is that of the model's training file."""
    label, is_piped = options.label, options.file == "-"
    if options.format:
        is_conllu = options.format == "conllu"
    elif options.file.lower().removesuffix(".gz").endswith(".conllu"):
        is_conllu = True
    else:
        is_conllu = isinstance(trained if label is None and is_piped else label, str)
    if label is None and trained is not None and (is_conllu or isinstance(trained, int)):
        label = trained
    elif label is None:
        label = "upos" if is_conllu else -1
    if isinstance(label, str) != is_conllu:
        wanted = f"CoNLL-U, so set --label to one of {', '.join(CONLLU_LABELS)}"
        raise ValueError(
            f"The input is read as {wanted if is_conllu else 'CoNLL, so --label is a number'}."
        )
    parse = parse_conllu if is_conllu else parse_conll
    return parse(_stdin() if is_piped else options.file, options.encoding), label


def _stdin() -> BinaryIO:
    if sys.stdin is None:
        raise ValueError("Standard input is closed. Name a file.")
    return sys.stdin.buffer


def _new_tagger(**parameters: Any) -> Any:
    from sklearn.pipeline import make_pipeline

    return make_pipeline(TokenFeaturizer(), CRFClassifier(**parameters))


def _train(options: argparse.Namespace) -> None:
    check_replaceable(options.output)
    source = os.fstat(_stdin().fileno()) if options.file == "-" else os.stat(options.file)
    if os.path.exists(options.output) and os.path.samestat(source, os.stat(options.output)):
        raise ValueError(f"{options.output} is the training file. Give the model another name.")
    corpus, label = _read(options)
    y = labels_of(corpus, label)
    X = tokens_of(corpus, label, 1 if isinstance(label, str) else corpus.width - 1)
    tagger = _new_tagger(
        c1=options.c1, c2=options.c2, max_iter=options.max_iter, n_jobs=options.n_jobs, verbose=1
    )
    with redirect_stdout(io.StringIO() if options.quiet else sys.stderr):
        print(f"Read {len(y):,} sentences, {sum(map(len, y)):,} tokens and", end=" ")
        print(f"{len(set().union(*y)):,} labels. The first is {X[0][0]!r}, labelled {y[0][0]!r}.")
        tagger.fit(iter(X), y)  # from an iterator, only one sentence's dicts exist at a time
        tagger[-1].verbose, tagger.label_column_ = 0, label
        with replacing(options.output) as path:
            joblib.dump(tagger, path)
        print(f"Saved {options.output}.")


def _load(path: str) -> Any:
    advice = "Make one with skcrf train."
    with open(path, "rb") as file:
        try:
            tagger = joblib.load(file)
        except Exception as error:  # a damaged pickle can raise anything
            cause = f"{type(error).__name__}: {error!s:.200}"
            raise ValueError(f"{path} cannot be loaded as a model ({cause}). {advice}") from None
    if not (hasattr(tagger, "steps") and hasattr(tagger[0], "n_columns_")):
        raise ValueError(
            f"{path} is not a fitted Pipeline that starts with a TokenFeaturizer. {advice}"
        )
    return tagger


def _predict(tagger: Any, corpus: Corpus, label: Label) -> list[list[str]]:
    X = tokens_of(corpus, label, tagger[0].n_columns_)
    return [list(map(str, labels)) for labels in tagger.predict(iter(X))]


def _tag(options: argparse.Namespace) -> None:
    tagger = _load(options.model)
    corpus, label = _read(options, getattr(tagger, "label_column_", None))
    text = tagged_text(corpus, label, _predict(tagger, corpus, label))
    # A buffer of our own finishes partial writes, and keeps nothing to retry after a failure.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(text.encode(options.encoding))


def _evaluate(options: argparse.Namespace) -> None:
    from skcrf import metrics

    tagger = _load(options.model)
    corpus, label = _read(options, getattr(tagger, "label_column_", None))
    if isinstance(label, int) and corpus.width == tagger[0].n_columns_:
        raise ValueError(
            f"{corpus.name} has no labels to compare with: the model reads all its "
            f"{corpus.width} column(s). Add the label column, or use skcrf tag."
        )
    predicted, y = _predict(tagger, corpus, label), labels_of(corpus, label)
    has_spans = _are_span_tags(set().union(*y, map(str, tagger.classes_)))
    report = (
        metrics.entity_classification_report if has_spans else metrics.flat_classification_report
    )
    print("Entities, which count only if whole:\n" if has_spans else "Tokens:\n")
    print(report(y, predicted, digits=4, zero_division=0))
    print(f"Token accuracy: {metrics.flat_accuracy_score(y, predicted):.4f}")
    print(f"Sentences without a mistake: {metrics.sequence_accuracy_score(y, predicted):.4f}")


def _are_span_tags(labels: set[str]) -> bool:
    try:
        parse_tags(labels)
    except ValueError:
        return False
    # Letters such as S and L may be plain classes. Spans have a type, or at least a beginning.
    return "B" in labels or any("-" in label for label in labels)


def _demo(options: argparse.Namespace) -> None:
    from skcrf.metrics import entity_classification_report, sequence_accuracy_score

    n_train, n_test = 2000, 500
    X, y = make_addresses(n_train + n_test, random_state=0)
    print("The data are generated: made-up postal addresses, which are easier than real ones.\n")

    start = time.perf_counter()
    tagger = _new_tagger(c2=0.1).fit(X[:n_train], y[:n_train])
    seconds = time.perf_counter() - start
    print(f"Trained on {n_train} addresses in {seconds:.2f} s ({tagger[-1].n_iter_} iterations).\n")

    predicted = tagger.predict(X[n_train:])
    print(f"Whole fields found in {n_test} held-out addresses:\n")
    print(entity_classification_report(y[n_train:], predicted))
    print(f"Addresses without a mistake: {sequence_accuracy_score(y[n_train:], predicted):.1%}\n")

    print("The first held-out address:\n")
    print(f"  {'token':<16}{'true':<14}{'predicted':<14}probability")
    [marginals] = tagger.predict_proba([X[n_train]])
    for token, true, label, row in zip(
        X[n_train], y[n_train], predicted[0], marginals, strict=True
    ):
        print(f"  {token:<16}{true:<14}{label:<14}{row[list(tagger.classes_).index(label)]:.3f}")
