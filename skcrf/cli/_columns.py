"""A file of tokens in columns: its format, and which columns are the token and the label.

A column has a number in CoNLL and in tagged text, and a name in CoNLL-U.
"""

from argparse import Namespace
from collections.abc import Collection, Sequence
from typing import NamedTuple

from skcrf._data.labels import ANY
from skcrf._data.tags import StrayLabelError, are_span_tags
from skcrf._utils.files import Text
from skcrf.cli._input import as_flags, is_named_as, read_whole
from skcrf.datasets._readers import Corpus, TextLabel, conll, conllu, listed
from skcrf.datasets._readers.columns import Column, type_of
from skcrf.datasets._readers.tagged import parse_tagged

ColumnChoice = list[int] | list[str]
_CONLLU_ENDINGS = (".conllu", ".conllup", ".cupt")


class FileLayout(NamedTuple):
    """Where a file has its label and its token. A saved model keeps that of its training file."""

    label: int | str | list[str] | None = None  # Several columns of CoNLL-U may be joined.
    columns: ColumnChoice | None = None  # None for the default ones
    width: int | None = None  # the number of columns in CoNLL, and of the token's keys in records

    @property
    def is_of_records(self) -> bool:
        return isinstance(self.label, str) and bool(self.columns and self.width)


class TokenFile(NamedTuple):
    """A file, or a part of one, as a model sees it."""

    corpus: Corpus
    X: Sequence[Sequence[Collection[str]]]  # A token is a word, its columns, or its attributes.
    layout: FileLayout  # Its label is None if the file has none.
    y: list[list[TextLabel]] | None = None  # the labels, unless they are in the corpus's cells

    def words(self) -> list[list[str]]:
        """Return what to show of each token: the word, or else its first attribute."""
        return [
            [token if isinstance(token, str) else next(iter(token), "") for token in x]
            for x in self.X
        ]

    def labels(self) -> Sequence[Sequence[TextLabel]]:
        """Return the labels, which the file must have."""
        corpus = self.corpus
        label = self.layout.label
        if not corpus.width:
            raise ValueError(f"{corpus.text.name} has no tokens.")
        if label is None:
            raise ValueError(
                f"{corpus.text.name} has no labels to compare with: it has {corpus.width} "
                "column(s). Add the label column, name it with --label, or use skcrf tag."
            )
        y: Sequence[Sequence[TextLabel]]
        if self.y is not None:
            y = self.y
        elif isinstance(label, int):
            y = conll.labels_of(corpus, label)
        else:
            y = conllu.labels_of(corpus, listed(label, "--label"))
        # A later part of a file may well have no known label.
        if set().union(*y) <= {"_", ANY} and not corpus.text.n_before:
            raise ValueError(
                f"{corpus.text.name} has only _ in {as_flags(label=label)}. Choose another column."
            )
        return y

    def has_span_tags(self, y: Sequence[Sequence[TextLabel]], known: Sequence[str] = ()) -> bool:
        """Whether `y` and a model's `known` labels are span tags. A stray one is an error."""
        if isinstance(self.layout.label, list):
            return False  # Joined labels are plain, even if they start with a tag.
        try:
            return are_span_tags(set().union(*y, known))
        except StrayLabelError as error:
            for rows, labels in zip(self.corpus.sentences, y, strict=True):
                if error.label in labels:
                    line_number, _ = rows[labels.index(error.label)]
                    raise self.corpus.text.error(line_number, str(error)) from None
            raise ValueError(f"In the model's training file: {error}") from None


def read_for_training(options: Namespace) -> TokenFile:
    """Read FILE, unless a column that the user left to its default is evidently wrong."""
    corpus = _parse(read_whole(options), options, FileLayout())
    if corpus.names:
        return _from_conllu(corpus, options.label, options.columns)
    if not corpus.width:
        return TokenFile(corpus, [], FileLayout())
    label: conll.LabelColumn = "last" if options.label is None else options.label
    kept, _ = conll.choose_columns(corpus, label, options.columns)
    layout = FileLayout(-1 if label == "last" else label, options.columns and kept, corpus.width)
    return TokenFile(corpus, corpus.tokens(kept), layout)


class ColumnReader:
    """Reads FILE for a model whose tokens have `n_columns`. Options override the `trained` layout.

    The file may come in parts. The first that has rows settles the layout of the rest.
    """

    def __init__(
        self, options: Namespace, trained: FileLayout, n_columns: int, classes: list[str]
    ) -> None:
        self.first: TokenFile | None = None
        self._options = options
        self._trained = FileLayout() if trained.is_of_records else trained
        self._n_columns = n_columns
        self._classes = classes

    def read(self, text: Text) -> TokenFile:
        """Return the tokens of the file, or of its next part."""
        first = self.first
        corpus = _parse(text, self._options, self._trained, first.corpus if first else None)
        if first is None:
            if not corpus.width:
                return TokenFile(corpus, [], FileLayout())
            self.first = self._read_first(corpus)
            return self.first
        if corpus.names:
            return _from_conllu(corpus, first.layout.label, first.layout.columns)
        kept = list(map(int, first.layout.columns or []))
        return TokenFile(corpus, corpus.tokens(kept), first.layout)

    def _read_first(self, corpus: Corpus) -> TokenFile:
        options = self._options
        n_columns = self._n_columns
        # Names of columns say nothing of a file with numbers, and the other way round.
        is_same_format = bool(corpus.names) == _is_named(self._trained.label)
        trained = self._trained if is_same_format else FileLayout()
        label = trained.label if options.label is None else options.label
        columns = options.columns or trained.columns
        if (columns or corpus.names) and len(columns or ["form"]) != n_columns:
            raise ValueError(
                f"The model reads {n_columns} column(s), but is given "
                f"{columns or 'the word alone'}. Name as many with --columns, the word first."
            )
        if corpus.names:
            return _from_conllu(corpus, label, columns)

        label = -1 if label is None else label
        assert isinstance(label, int)
        kept = conll.positions(
            corpus, options.columns or _token_columns(corpus, trained, label, n_columns)
        )
        # Only `skcrf train` records a width, and it made sure that its file passes these checks.
        if trained.width and not options.columns:
            if not columns and corpus.width > n_columns:
                # This refuses default columns that are evidently wrong, as it does in training.
                is_default = label == -1 and options.label is None and n_columns == 1
                conll.choose_columns(corpus, "last" if is_default else label, None)
            # Further columns that the user chose in training may hold tags, as a gazetteer's does.
            self._refuse_labels_in(corpus, kept[:1] if columns else kept)

        is_as_trained = options.columns or not trained.columns or corpus.width == trained.width
        if options.label is not None or (is_as_trained and -corpus.width <= label < corpus.width):
            [position] = conll.positions(corpus, [label])
            found = None if position in kept else label
        else:  # The file is unlike the training file, so only the labels show where they are.
            others = (column for column in reversed(range(corpus.width)) if column not in kept)
            found = next((column for column in others if self._has_labels(corpus, column)), None)
        return TokenFile(corpus, corpus.tokens(kept), FileLayout(found, kept))

    def _has_labels(self, corpus: Corpus, column: int) -> bool:
        """Whether nearly all of a column's cells are labels of the model."""
        return Column(corpus.column(column)).share(set(self._classes).__contains__) > 0.9

    def _refuse_labels_in(self, corpus: Corpus, columns: list[int]) -> None:
        """Refuse columns that hold tags such as B-LOC. Plain labels could as well be words."""
        typed = set(filter(type_of, self._classes))
        for column in columns if typed else []:
            if self._has_labels(corpus, column) and typed & set().union(*corpus.column(column)):
                raise corpus.first_row_error(
                    f"and column {column}, which the model would read as part of the token, holds "
                    "its labels. Give it the columns of the training file, or say where they are "
                    "with --columns and --label."
                )


def _token_columns(corpus: Corpus, trained: FileLayout, label: int, n_columns: int) -> list[int]:
    """Find the token in a file like the training file, that without its label, or bare tokens."""
    if trained.columns and trained.width and isinstance(trained.label, int):
        label = trained.label
        width = trained.width
        columns = list(map(int, trained.columns))
        expected = f"{as_flags(columns=columns)} of {width}"
    else:
        width = n_columns + 1
        columns = [i for i in range(width) if i != label % width]
        expected = f"{n_columns}, or {width} with the label"
    # Without the label, the columns after it move to the left.
    unlabelled = [i - (i > label % width) for i in columns]
    by_width = {n_columns: list(range(n_columns)), width - 1: unlabelled, width: columns}
    if corpus.width not in by_width:
        raise corpus.first_row_error(
            f"with {corpus.width} column(s), but the model reads {expected}. Give one token per "
            "line, with the columns of the training file, or say where they are with --columns "
            "and --label. For CoNLL-U, pass --format conllu."
        )
    return by_width[corpus.width]


def _from_conllu(corpus: Corpus, label: object, columns: ColumnChoice | None) -> TokenFile:
    label = label or "upos"
    assert isinstance(label, str | list)
    X = conllu.tokens_of(corpus, list(map(str, columns or ["form"])), listed(label, "--label"))
    return TokenFile(corpus, X, FileLayout(label, columns))


def _is_named(option: object) -> bool:
    """Whether a column, or a list of them, is given by name."""
    return isinstance(option[0] if isinstance(option, list) else option, str)


def is_tagged(options: Namespace) -> bool:
    """Whether FILE has a sentence on each line, as ``word/TAG``."""
    return options.format == "tagged" or options.separator is not None


def _parse(
    text: Text, options: Namespace, trained: FileLayout, like: Corpus | None = None
) -> Corpus:
    """Settle the format, and find the rows. A later part of a file is read `like` its first."""
    if is_tagged(options) and options.format not in (None, "tagged"):
        raise ValueError(f"--separator is for --format tagged, not {options.format}. Leave it out.")
    are_named = [_is_named(own) for own in (options.label, options.columns) if own is not None]
    if options.format or is_tagged(options):
        is_conllu = options.format == "conllu"
    elif is_named_as(options, _CONLLU_ENDINGS):
        is_conllu = True
    elif are_named:
        is_conllu = any(are_named)
    else:
        is_conllu = options.file == "-" and _is_named(trained.label)

    if is_conllu:
        has_numbered_label = options.label is None and isinstance(trained.label, int)
        if has_numbered_label or not all(are_named):
            raise ValueError(
                "The input is read as CoNLL-U, so --label and --columns take names, as in "
                "--label upos."
            )
        return conllu.parse_conllu(text, like)
    if any(are_named):
        raise ValueError("The input is read as CoNLL, so columns are numbers.")
    if is_tagged(options):
        separator = "/" if options.separator is None else options.separator
        return parse_tagged(text, separator, like)
    return conll.parse_conll(text, like, trusted=bool(options.columns or trained.columns))
