"""A file of tokens in columns: its format, and which columns are the token and the label.

A column has a number in CoNLL and in tagged text, and a name in CoNLL-U.
"""

from argparse import Namespace
from collections.abc import Container

from skcrf._data.labels import ANY
from skcrf._utils.files import Text, spell
from skcrf.cli._input import CONLLU_ENDINGS, is_named_as, read_whole
from skcrf.cli._model import TokenTagger
from skcrf.cli._token_file import FileLayout, Labels, TokenFile, Tokens, check_some_tokens
from skcrf.datasets._readers import Corpus, conll, conllu, listed
from skcrf.datasets._readers.columns import Column
from skcrf.datasets._readers.tagged import parse_tagged


def tokens_of(corpus: Corpus, layout: FileLayout) -> Tokens:
    if corpus.names:
        return conllu.tokens_of(corpus, layout.names("form"), label_names(layout))
    return corpus.tokens(map(int, layout.columns or []))


def label_names(layout: FileLayout) -> list[str]:
    """Return the columns of CoNLL-U that make the label."""
    return list(map(str, listed(layout.label, "--label")))


def replaced_key(column: str, key: str) -> str:
    """Return the key of MISC to which ``skcrf tag`` moves a label that it replaces."""
    return f"Input{(key or column).title()}"


def refuse_predictions(corpus: Corpus, layout: FileLayout) -> None:
    """Refuse CoNLL-U in which ``skcrf tag`` has replaced some of the labels."""
    keys = [replaced_key(*conllu.column_and_key(corpus, name)) for name in label_names(layout)]
    misc = dict(zip(corpus.names, corpus.columns, strict=True)).get("misc", [])
    for row, cell in enumerate(misc):
        for key in keys:
            if f"{key}=" in cell:
                raise corpus.row_error(
                    row,
                    f"{key} in MISC shows that skcrf tag put its predictions in the place of the "
                    "labels. Evaluate the file that it read. If you have corrected the predictions "
                    f"since, remove each {key}.",
                )


def labelled(corpus: Corpus, layout: FileLayout) -> TokenFile:
    """Return the tokens with their labels, which the file must have."""
    text = corpus.text
    check_some_tokens(text, corpus.numbers)
    y: Labels
    if corpus.names:
        y = conllu.labels_of(corpus, label_names(layout))
    elif isinstance(layout.label, int):
        y = conll.labels_of(corpus, layout.label)
    else:
        raise ValueError(
            f"{text.name} has no labels to compare with: it has {corpus.width} column(s). Add the "
            "label column, name it with --label, or use skcrf tag."
        )
    # A later part of a file may well have no known label.
    if set().union(*y) <= {"_", ANY} and not text.n_before:
        raise ValueError(
            f"{text.name} has only _ in {spell(label=layout.label)}. Choose another column."
        )
    return TokenFile(text, corpus.numbers, tokens_of(corpus, layout), y, layout)


def read_for_training(options: Namespace) -> TokenFile:
    """Read FILE, unless a column that the user left to its default is evidently wrong."""
    corpus = parse(read_whole(options), options, FileLayout())
    if corpus.names or not corpus.numbers:
        return labelled(corpus, FileLayout(options.label or "upos", options.columns))
    label = -1 if options.label is None else options.label
    kept, _ = conll.choose_columns(
        corpus, "last" if options.label is None else label, options.columns
    )
    saved = FileLayout(label, options.columns and kept, corpus.width)
    return labelled(corpus, FileLayout(label, kept))._replace(layout=saved)


def find_layout(corpus: Corpus, model: TokenTagger, options: Namespace) -> FileLayout:
    """Find the columns for a model. Options override those of its training file."""
    if not corpus.numbers:
        return FileLayout("upos")
    # Names of columns say nothing of a file with numbers, and the other way round.
    is_same_format = bool(corpus.names) == _is_named(model.layout.label)
    trained = model.layout if is_same_format else FileLayout()
    label = trained.label if options.label is None else options.label
    columns = options.columns or trained.columns
    if columns or corpus.names:
        model.check_columns(columns)
    if corpus.names:
        return FileLayout(label or "upos", columns)

    label = -1 if label is None else label
    assert isinstance(label, int)
    n_columns = model.n_columns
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
        for index in kept[:1] if columns else kept:
            column = Column(corpus.column(index))
            # Plain labels could as well be words, so only tags such as B-LOC count.
            if column.types and _holds_labels(column, model):
                raise corpus.first_row_error(
                    f"and column {index}, which the model would read as part of the token, holds "
                    "its labels. Give it the columns of the training file, or say where they are "
                    "with --columns and --label. If skcrf tag wrote the file, --label must name "
                    "the column before the predicted labels."
                )

    if options.label is None and corpus.width != trained.width:
        # The file may be unlike the training file, and then only the labels show where they are.
        found = _label_columns(corpus, corpus.width, kept, model)
        if options.command == "evaluate":
            _refuse_rivals(corpus, found)
        is_as_trained = options.columns or not trained.columns
        if not (is_as_trained and -corpus.width <= label < corpus.width):
            return FileLayout(max(found, default=None), kept)
    [position] = conll.positions(corpus, [label])
    return FileLayout(None if position in kept else label, kept)


def refuse_earlier_labels(corpus: Corpus, layout: FileLayout, model: TokenTagger) -> None:
    """Refuse CoNLL whose labels equal the predictions, if an earlier column holds labels too.

    A training file may have several layers of labels. But ``skcrf tag`` writes its predictions
    after the true labels, and they may have come to stand in the model's layer.
    """
    if isinstance(layout.label, int):
        stop = layout.label % corpus.width + 1
        _refuse_rivals(corpus, _label_columns(corpus, stop, layout.columns or [], model))


def _label_columns(
    corpus: Corpus, stop: int, kept: Container[object], model: TokenTagger
) -> list[int]:
    """Return the columns before `stop` that hold the model's labels, but for the token's."""
    others = (index for index in range(stop) if index not in kept)
    return [index for index in others if _holds_labels(Column(corpus.column(index)), model)]


def _refuse_rivals(corpus: Corpus, found: list[int]) -> None:
    """Refuse to choose among several columns that hold the model's labels."""
    if len(found) > 1:
        raise corpus.first_row_error(
            f"and columns {found} all hold the model's labels. Name the true ones. If skcrf tag "
            f"wrote the file, that is {spell(label=found[-2])}. If not, it may be "
            f"{spell(label=found[-1])}."
        )


def _holds_labels(column: Column, model: TokenTagger) -> bool:
    """Whether the model's labels are nearly all of a column's cells, or most of those but O."""
    share = column.share(set(model.classes).__contains__)
    outside = column.share("O".__eq__)
    return share > 0.9 or share - outside > (1 - outside) / 2


def _token_columns(corpus: Corpus, trained: FileLayout, label: int, n_columns: int) -> list[int]:
    """Find the token in a file like the training file, that without its label, or bare tokens."""
    if trained.columns and trained.width and isinstance(trained.label, int):
        label = trained.label
        width = trained.width
        columns = list(map(int, trained.columns))
        expected = f"{spell(columns=columns)} of {width}"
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


def _is_named(option: object) -> bool:
    """Whether a column, or a list of them, is given by name."""
    return isinstance(option[0] if isinstance(option, list) else option, str)


def is_tagged(options: Namespace) -> bool:
    """Whether FILE has a sentence on each line, as ``word/TAG``."""
    return options.format == "tagged" or options.separator is not None


def parse(
    text: Text, options: Namespace, trained: FileLayout, like: Corpus | None = None
) -> Corpus:
    """Settle the format, and find the rows. A later part of a file is read `like` its first."""
    if is_tagged(options) and options.format not in (None, "tagged"):
        raise ValueError(f"--separator is for --format tagged, not {options.format}. Leave it out.")
    are_named = [_is_named(own) for own in (options.label, options.columns) if own is not None]
    if options.format or is_tagged(options):
        is_conllu = options.format == "conllu"
    elif is_named_as(options, CONLLU_ENDINGS):
        is_conllu = True
    elif are_named:
        is_conllu = any(are_named)
    else:
        is_conllu = options.file == "-" and _is_named(trained.label)

    if is_conllu:
        has_numbered_label = options.label is None and isinstance(trained.label, int)
        if has_numbered_label or not all(are_named):
            raise ValueError(
                "The input is read as CoNLL-U, where --label and --columns take names. A model "
                "that was trained on another format needs --label upos or the like, or for "
                "entities --label misc:ner."
            )
        return conllu.parse_conllu(text, like)
    if any(are_named):
        raise ValueError("The input is read as CoNLL, so columns are numbers.")
    if is_tagged(options):
        separator = "/" if options.separator is None else options.separator
        return parse_tagged(text, separator, like)
    return conll.parse_conll(text, like, trusted=bool(options.columns or trained.columns))
