"""The ``skcrf`` command: its options, and how it reports errors."""

import argparse
import atexit
import gc
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from contextvars import copy_context
from importlib import import_module

from skcrf import __version__
from skcrf._utils.files import SPELLING
from skcrf.cli._messages import as_flags
from skcrf.cli._streams import Log

_TRUST = """MODEL holds only data, unless its name ends in .joblib, .pkl or .pickle. Then it is a
pickle, and loading one runs code: use only those that you trust."""
_FORMATS = ["conll", "conllu", "tagged", "records", "annotations", "text"]
_FORMAT = """default: annotations if FILE is a folder, or ends in .json, .jsonl or .ann; but with
--label-names or a model trained on them, JSON is records (Hugging Face's lists of tokens and tags);
conllu if it ends in .conllu, .conllup or .cupt, or columns have names; tagged (word/TAG, a sentence
on each line) with --separator; else conll, or text (one on each line) for a model trained on
annotations"""
_TO_TAG = """a corpus, texts on lines or in JSON, or a folder of .txt files; a file may end in .gz;
- is standard input, and the default"""
_OFFSETS = """how an annotation tool counted: code-points or utf-16, which +lf, +nfc and +no-bom may
follow (default: auto, the count that fits the file best)"""
_LABEL = """a number from 0 in CoNLL; in CoNLL-U a name such as xpos or misc:name, or as upos,feats;
in records a key"""
_LABEL_NAMES = "the names of the integer tags of records, in order, as in O,B-PER,I-PER"
_COLUMNS = "the columns that make the token, the word first, as in 1,2 or form,upos"
# The exit statuses. As in a shell, the last two are 128 plus the number of SIGINT and of SIGPIPE.
_FAILED = 1
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, by default the process's arguments, and return its status."""
    words = sys.argv[1:] if argv is None else argv
    # With a blank in it, argparse takes "-3,-2" for a value and not for an option.
    options = _parser().parse_args([re.sub(r"^(-\d+,)", r"\1 ", word) for word in words])
    if argv is None:  # The process is ours. Its modules and rows are many, and are no garbage.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)  # Python would otherwise search them all as it ends.
    with redirect_stderr(Log(sys.stderr)), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            copy_context().run(_run, options)  # What it sets ends with it.
        except KeyboardInterrupt:
            _say("error", "Interrupted.")
            return _INTERRUPTED
        except BrokenPipeError:
            return _PIPE_CLOSED
        except OSError as error:
            _say("error", f"{error.filename}: {error.strerror}." if error.filename else error)
            return _FAILED
        except (ValueError, TypeError, MemoryError, ImportError) as error:
            _say("error", str(error) or repr(error))
            return _FAILED
    return 0


def _run(options: argparse.Namespace) -> None:
    SPELLING.set(as_flags)
    # A command is imported only now: --help waits for nothing, and only train for scikit-learn.
    module = import_module(f"skcrf.cli._{options.command}")
    getattr(module, options.command)(options)


def _say(kind: str, message: object) -> None:
    """Show an error or a warning on one line."""
    if sys.stderr.isatty():  # Erase the progress bar, which may stand on the line.
        print("\r\x1b[K", end="", file=sys.stderr)
    print(f"skcrf: {kind}:", *str(message).splitlines(), file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="skcrf", description="Conditional random fields for scikit-learn.", epilog=_TRUST
    )
    parser.add_argument("--version", action="version", version=f"skcrf {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    def command(name: str, summary: str, epilog: str | None = _TRUST) -> Callable[..., object]:
        """Add a command, and return the function that adds its arguments."""
        parser = commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        return parser.add_argument

    command("demo", "train, evaluate and show a tagger on generated postal addresses", None)
    train = command("train", "train a tagger on a labelled file")
    tag = command("tag", "write a file to standard output with its predicted labels or spans")
    evaluate = command("evaluate", "score a tagger on a labelled file")

    file = "a corpus or an annotation tool's export, which may end in .gz; - is standard input"
    for add in (tag, evaluate):
        add("model", metavar="MODEL", help="from skcrf train, skcrf.save or CRFsuite")
    tag("file", metavar="FILE", nargs="?", default="-", help=_TO_TAG)
    for add in (train, evaluate):
        add("file", metavar="FILE", help=file)
        add("--unknown", metavar="TYPE", help="the type that marks text that nobody annotated")
    train("-o", "--output", metavar="MODEL", required=True, help="where to save the model")
    for add in (train, tag, evaluate):
        label = "the last, upos or ner_tags" if add is train else "as in training"
        columns = "all but the label, form or tokens" if add is train else "as in training"
        add("--offsets", metavar="COUNT", help=_OFFSETS)
        add("--format", choices=_FORMATS, help=_FORMAT)
        add("--separator", help="between the fields of a token in tagged text (default: /)")
        add("--label", metavar="COLUMN", type=_parse_label, help=f"{_LABEL} (default: {label})")
        add("--columns", type=_parse_columns, help=f"{_COLUMNS} (default: {columns})")
        add("--label-names", metavar="NAMES", type=_parse_names, help=_LABEL_NAMES)
        add("--encoding", type=_parse_encoding, default="utf-8", help="of FILE (default: utf-8)")
    tag(
        "--conlleval",
        action="store_true",
        help="write only the word, the given label and the predicted one",
    )
    tag("--confidence", action="store_true", help="add the probabilities of each token")
    tag("--known", metavar="EXPORT", help="annotations of some of the texts, whose spans are fixed")
    tag(
        "--tool",
        choices=["prodigy", "doccano", "label-studio", "brat"],
        help="write spans as this tool imports them, without blank texts (default: JSON Lines)",
    )
    tag("-o", "--output", metavar="FOLDER", help="for --tool brat, a folder that is new or empty")
    for add in (tag, evaluate):
        add("--threshold", type=float, help="predict the spans with at least this probability")
    evaluate("--runs", action="store_true", help="score each run of one plain label as an entity")
    evaluate("--errors", action="store_true", help="list each error with its place")
    evaluate("--json", action="store_true", help="write JSON in place of tables")
    for flag, metavar, what in [
        ("--gazetteer", "NAME=FILE", "a list with an entry on each line"),
        ("--pattern", "NAME=REGEX", "a regular expression on the raw text"),
    ]:
        summary = f"{what}, whose matches become features; it may be repeated"
        train(flag, metavar=metavar, type=_parse_named, action="append", help=summary)
    train("--blanks", action="store_true", help="use the blanks and line breaks between tokens")
    train("--overlaps", choices=["nested", "longest"], help="which to learn (default: nested)")
    train(
        "--calibrate", metavar="EXPORT", help="held-out annotations to calibrate probabilities on"
    )
    train(
        "--embeddings",
        metavar="NAME",
        help="add pretrained vectors: a model on the Hugging Face hub, its folder, or a text file",
    )
    train("--static", action="store_true", help="use only that model's input table, which is fast")
    train("--c1", type=float, default=0.0, help="the L1 penalty (default: %(default)s)")
    train("--c2", type=float, default=0.1, help="the L2 penalty (default: %(default)s)")
    train("--max-iter", type=int, help="the most iterations (default: as in CRFClassifier)")
    train("--n-jobs", type=int, help="threads; -1 is one per core (default: 1)")
    train("-q", "--quiet", action="store_true", help="show no progress on standard error")
    return parser


def _parse_named(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name.isidentifier() and value):  # A regular expression may have an "=" of its own.
        raise argparse.ArgumentTypeError(f"{text!r} does not start with a name and =, as in city=")
    return name, value


def _parse_names(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _parse_columns(text: str) -> list[int] | list[str]:
    """Read numbers or names between commas."""
    parts = _parse_names(text)
    are_numbers = {part.removeprefix("-").isdecimal() for part in parts}
    if len(are_numbers) > 1 or "" in parts:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers, or of names")
    return list(map(int, parts)) if True in are_numbers else parts


def _parse_label(text: str) -> int | str | list[int] | list[str]:
    columns = _parse_columns(text)
    if len(columns) == 1:
        return columns[0]
    if isinstance(columns[0], int):
        raise argparse.ArgumentTypeError("only the named columns of CoNLL-U can be joined")
    return columns


def _parse_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name
