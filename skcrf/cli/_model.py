"""The file of a model: the one place where the commands save and load."""

import io
import os
from argparse import Namespace
from typing import TYPE_CHECKING, NamedTuple

import skcrf
from skcrf._models.chain.prediction import LatticeModel
from skcrf._saving.container import NotAModelError, read_file
from skcrf._saving.tagger import Predictor, open_predictor
from skcrf._text.pipeline import TokenPipeline
from skcrf._utils.pipelines import flat_steps
from skcrf._utils.typing import Floats, Sequences, State
from skcrf.cli._attributes import AttributeReader
from skcrf.cli._columns import ColumnReader, FileLayout
from skcrf.cli._options import ATTRIBUTES, COLUMNS, RECORDS, TEXTS, check_options
from skcrf.cli._records import RecordReader
from skcrf.features._vectorizing import AttributeVocabulary

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcrf._text.model import TextModel

_LAYOUT_ATTRIBUTES = ("label_column_", "token_columns_", "n_file_columns_")  # of a saved Pipeline
_MOST_COLUMNS = 2**16  # A damaged model must not make us allocate without end.
# joblib infers these from a file's name, which a buffer does not have.
_COMPRESSORS = {".gz": "gzip", ".z": "zlib"} | {f".{x}": x for x in ("bz2", "xz", "lzma", "lz4")}
_ADVICE = "Make one with skcrf train."


class TokenTagger(NamedTuple):
    """A model of tokens, and the reader of its files. Its labels are strings, as a file's are."""

    pipeline: TokenPipeline
    reader: ColumnReader | RecordReader | AttributeReader
    classes: list[str]

    # From an iterator, only one sentence's features exist at a time.
    def predict(self, X: Sequences) -> list[list[str]]:
        predicted = self.pipeline.labeller.predict(self.pipeline.features(iter(X)))
        return [list(map(str, labels)) for labels in predicted]

    def predict_proba(self, X: Sequences) -> list[Floats]:
        return self.pipeline.labeller.predict_proba(self.pipeline.features(iter(X)))


def _names_a_pickle(path: str) -> bool:
    path = path.lower()
    stem, ending = os.path.splitext(path)
    return (stem if ending in _COMPRESSORS else path).endswith((".joblib", ".pkl", ".pickle"))


def keep_layout(tagger: "BaseEstimator", layout: FileLayout) -> None:
    """Note the layout of the training file on a Pipeline, to be saved with it."""
    vars(tagger).update(zip(_LAYOUT_ATTRIBUTES, layout, strict=True))


def save(tagger: "BaseEstimator", path: str) -> None:
    if not _names_a_pickle(path):
        skcrf.save(tagger, path)
        return
    import joblib

    from skcrf._utils.atomic import replace_file

    content = io.BytesIO()
    joblib.dump(tagger, content, compress=_COMPRESSORS.get(os.path.splitext(path)[1], 0))
    replace_file(path, content.getbuffer())


def load(options: Namespace) -> "TokenTagger | TextModel":
    """Open MODEL, and check that the options suit it."""
    path = options.model
    model = _opened(path)
    if not isinstance(model, TokenPipeline):
        check_options(options, TEXTS)
        return model if options.threshold is None else model._replace(threshold=options.threshold)
    classes = list(map(str, model.classes))
    chain = model.labeller
    if (
        not model.transforms
        and isinstance(chain, LatticeModel)
        and isinstance(chain.vocabulary, AttributeVocabulary)
    ):
        check_options(options, ATTRIBUTES)
        return TokenTagger(model, AttributeReader(chain), classes)
    n_columns = model.attributes.get("n_columns_")
    if not (model.transforms and isinstance(n_columns, int) and 0 < n_columns <= _MOST_COLUMNS):
        raise ValueError(
            f"{path} is not a fitted Pipeline that starts with a TokenFeaturizer, or a fitted "
            f"SpanTagger. {_ADVICE}"
        )
    layout = _kept_layout(model.attributes, path)
    records = RecordReader(options, layout)
    if records.suits_file():
        check_options(options, RECORDS)
        if len(records.columns) != n_columns:
            raise ValueError(
                f"The model reads {n_columns} column(s), but is given {records.columns}. Name as "
                "many with --columns, the word first."
            )
        return TokenTagger(model, records, classes)
    check_options(options, COLUMNS)
    return TokenTagger(model, ColumnReader(options, layout, n_columns, classes), classes)


def _opened(path: str) -> Predictor:
    try:
        return open_predictor(read_file(path), path)
    except NotAModelError as error:
        if _names_a_pickle(path):
            return _unpickled(path)
        if error.is_pickle:
            raise ValueError(
                f"{path} looks like a pickle, and loading one runs code. If it is a model that you "
                "trust, rename it to end in .joblib. If it is another model file that was "
                "compressed, decompress it."
            ) from None
        raise ValueError(f"{error} {_ADVICE}") from None


def _unpickled(path: str) -> Predictor:
    import joblib

    from skcrf.estimators.span_tagger import SpanTagger, text_model, token_pipeline

    with open(path, "rb") as file:
        try:
            tagger = joblib.load(file)
        except Exception as error:  # A damaged pickle can raise anything.
            cause = f"{type(error).__name__}: {error!s:.200}"
            raise ValueError(f"{path} cannot be loaded as a model ({cause}). {_ADVICE}") from None
    if isinstance(tagger, SpanTagger) and hasattr(tagger, "tagger_"):
        return text_model(tagger)
    pipeline = token_pipeline(tagger)
    if hasattr(tagger, "steps"):
        n_columns = getattr(flat_steps(tagger)[0], "n_columns_", None)
        pipeline.attributes = vars(tagger) | {"n_columns_": n_columns}
    return pipeline


def _kept_layout(attributes: State, path: str) -> FileLayout:
    """Undo `keep_layout`. A model that was saved from Python has none of its attributes."""
    label, columns, width = map(attributes.get, _LAYOUT_ATTRIBUTES)
    kind = str if isinstance(label, str | list) else int  # CoNLL-U has names, and CoNLL numbers.
    if (
        isinstance(label, int | str | list | None)
        and isinstance(columns, list | None)
        and isinstance(width, int | None)
        and 0 <= (width or 0) <= _MOST_COLUMNS
        and label != []
        and all(isinstance(name, kind) for name in columns or [])
        and all(isinstance(name, str) for name in (label if isinstance(label, list) else []))
    ):
        return FileLayout(label, columns, width)
    raise ValueError(f"{path} has a damaged record of its training file's columns.")
