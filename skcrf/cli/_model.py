"""The file of a model: the one place where the commands save and load."""

import io
import os
from argparse import Namespace
from collections.abc import Sized
from typing import TYPE_CHECKING, NamedTuple

import skcrf
from skcrf._data.ragged import rereadable
from skcrf._models.chain.prediction import LatticeModel
from skcrf._saving.container import NotAModelError, read_file
from skcrf._saving.tagger import Predictor, open_predictor
from skcrf._text.pipeline import TokenPipeline
from skcrf._utils.pipelines import flat_steps
from skcrf._utils.typing import Sequences, State
from skcrf.cli._input import refuse_input_as_output
from skcrf.cli._options import ATTRIBUTES, COLUMNS, RECORDS, TEXTS, settle_kind
from skcrf.cli._records import record_layout
from skcrf.cli._token_file import FileLayout
from skcrf.features._vectorizing import AttributeVocabulary

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from skcrf._text.model import TextModel

# The columns to add to a file, by name. Each has a list of cells for each sentence.
Predictions = dict[str, list[list[str]]]

_LAYOUT_ATTRIBUTES = ("label_column_", "token_columns_", "n_file_columns_")  # of a saved Pipeline
_MOST_COLUMNS = 2**16  # A damaged model must not make us allocate without end.
# joblib infers these from a file's name, which a buffer does not have.
_COMPRESSORS = {".gz": "gzip", ".z": "zlib"} | {f".{x}": x for x in ("bz2", "xz", "lzma", "lz4")}
_ADVICE = "Make one with skcrf train."


class TokenTagger(NamedTuple):
    """A model of tokens, with what it expects of FILE. Its labels are strings, as a file's are."""

    pipeline: TokenPipeline
    classes: list[str]
    kind: str  # of FILE, as `_options` names them
    layout: FileLayout = FileLayout()  # the keys of records, or else the training file's columns
    n_columns: int = 1  # of a token

    def predict(self, X: Sequences, confidence: bool = False) -> Predictions:
        # From an iterator, only one sentence's features exist at a time.
        features = self.pipeline.features(iter(X))
        if confidence:
            features = rereadable(features)
        labeller = self.pipeline.labeller
        predicted = [list(map(str, labels)) for labels in labeller.predict(features)]
        if not confidence:
            return {"predicted": predicted}
        column_of = {label: column for column, label in enumerate(self.classes)}
        confidences = [
            [f"{marginals.item(row, column_of[label]):.4f}" for row, label in enumerate(labels)]
            for labels, marginals in zip(predicted, labeller.predict_proba(features), strict=True)
        ]
        return {"predicted": predicted, "confidence": confidences}

    def check_columns(self, columns: Sized | None) -> None:
        """Refuse a choice of too many or too few columns. None stands for the word alone."""
        if len(columns or [0]) != self.n_columns:
            raise ValueError(
                f"The model reads {self.n_columns} column(s), but is given "
                f"{columns or 'the word alone'}. Name as many with --columns, the word first."
            )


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
    """Open MODEL, and check that the options suit it and that the output is no input."""
    model = _opened(options.model)
    refuse_input_as_output(options)
    if isinstance(model, TokenPipeline):
        tagger = _token_tagger(model, options)
        settle_kind(options, tagger.kind)
        return tagger
    settle_kind(options, TEXTS)
    return model if options.threshold is None else model._replace(threshold=options.threshold)


def _token_tagger(model: TokenPipeline, options: Namespace) -> TokenTagger:
    path = options.model
    classes = list(map(str, model.classes))
    chain = model.labeller
    if (
        not model.transforms
        and isinstance(chain, LatticeModel)
        and isinstance(chain.vocabulary, AttributeVocabulary)
    ):
        return TokenTagger(model, classes, ATTRIBUTES)
    n_columns = model.attributes.get("n_columns_")
    if not (model.transforms and isinstance(n_columns, int) and 0 < n_columns <= _MOST_COLUMNS):
        raise ValueError(
            f"{path} is not a fitted Pipeline that starts with a TokenFeaturizer, or a fitted "
            f"SpanTagger. {_ADVICE}"
        )
    trained = _kept_layout(model.attributes, path)
    if keys := record_layout(options, trained):
        tagger = TokenTagger(model, classes, RECORDS, keys, n_columns)
        tagger.check_columns(keys.columns)
        return tagger
    # Keys say nothing of columns. Such a model is like one that was trained on plain CoNLL.
    layout = FileLayout(label=-1) if trained.is_of_records else trained
    return TokenTagger(model, classes, COLUMNS, layout, n_columns)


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
