"""The command ``skcrf evaluate``: scores and errors, for a person or as JSON."""

import json
import sys
from argparse import Namespace
from itertools import accumulate, chain

from skcrf import ANY, metrics
from skcrf._text.model import TextModel
from skcrf.cli import _model
from skcrf.cli._attributes import read_attributes
from skcrf.cli._columns import (
    find_layout,
    labelled,
    parse,
    refuse_earlier_labels,
    refuse_predictions,
)
from skcrf.cli._input import read_annotated, read_whole
from skcrf.cli._model import TokenTagger
from skcrf.cli._options import COLUMNS, RECORDS
from skcrf.cli._records import read_records
from skcrf.cli._streams import writing
from skcrf.cli._token_file import TokenFile
from skcrf.datasets._readers import Corpus
from skcrf.datasets._readers.documents import Record
from skcrf.metrics._entities import compare, counted_entities
from skcrf.metrics._errors import errors_of
from skcrf.metrics._matching import Comparison, match_entities
from skcrf.metrics._reports import entity_report

_DIGITS = 4
# The keys of the JSON, and what a person reads in their place.
_WORDING = {
    "entities": "Entities, which count only if whole",
    "tokens": "Tokens",
    "token_accuracy": "Token accuracy",
    "sentence_accuracy": "Sentences without a mistake",
    "text_accuracy": "Texts without a mistake",
}


def evaluate(options: Namespace) -> None:
    model = _model.load(options)
    if isinstance(model, TextModel):
        results, errors = _judge_texts(model, options)
    else:
        results, errors = _judge_tokens(model, options)
    if options.json:
        lines = [json.dumps(results | {"errors": errors} if options.errors else results, indent=2)]
    else:
        lines = [
            f"{_WORDING[key]}:" + (f" {value:.4f}" if isinstance(value, float) else f"\n\n{value}")
            for key, value in results.items()
        ]
        if options.errors:
            lines += [f"\nErrors: {len(errors)}", *map(_described, errors)]
    with writing():
        encoding = sys.stdout.encoding or "utf-8"  # It may lack the letters of a quoted entity.
        print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


def _judge_texts(model: TextModel, options: Namespace) -> tuple[Record, list[Record]]:
    """Return the scores, and the errors if asked for."""
    texts, true, places = read_annotated(options.file, options)
    # The spans of our reader and our model need none of the checks that a user's get.
    matches = match_entities(*counted_entities(true, model.predict_spans(texts)))
    comparison = Comparison(matches, None, None, texts)
    report = entity_report(comparison, None, _DIGITS, options.json, zero_division=0)
    faulty = {match.entity.sequence for match in matches if match.kind != "correct"}
    errors = errors_of(comparison) if options.errors else []
    placed = [{"place": places[error.sequence], **error._asdict()} for error in errors]
    return {"entities": report, "text_accuracy": 1 - len(faulty) / len(texts)}, placed


def _read_tokens(model: TokenTagger, options: Namespace) -> tuple[TokenFile, Corpus | None]:
    """Return the labelled tokens, and all of the file's columns if it has such."""
    text = read_whole(options)
    if model.kind == COLUMNS:
        corpus = parse(text, options, model.layout)
        layout = find_layout(corpus, model, options)
        if corpus.names and corpus.numbers:
            refuse_predictions(corpus, layout)
        return labelled(corpus, layout), corpus
    if model.kind == RECORDS:
        return read_records(text, model.layout, options), None
    return read_attributes(text, model), None


def _judge_tokens(model: TokenTagger, options: Namespace) -> tuple[Record, list[Record]]:
    """Return the scores, and the errors if asked for: of entities, if the labels mark some."""
    file, corpus = _read_tokens(model, options)
    [predicted] = model.predict(file.X).values()
    y = file.y
    if corpus and options.label is None and predicted == y:
        refuse_earlier_labels(corpus, file.layout, model)
    words = file.words() if options.errors else None
    results: Record = {}
    errors: list[Record] = []
    if options.runs or file.has_span_tags(model.classes):
        comparison = compare(y, predicted, None, options.runs, X=words)
        results["entities"] = entity_report(
            comparison, None, _DIGITS, options.json, zero_division=0
        )
        n_before = [0, *accumulate(map(len, y))]
        for error in errors_of(comparison) if words else []:
            start = error.predicted_start if error.true_start is None else error.true_start
            line = file.numbers[n_before[error.sequence] + (start or 0)]
            errors.append({"line": line, **error._asdict()})
    else:
        results["tokens"] = metrics.flat_classification_report(
            y, predicted, digits=_DIGITS, zero_division=0, output_dict=options.json
        )
        if words:
            tokens = (chain(*own) for own in (words, y, predicted))
            for line, word, true, guess in zip(file.numbers, *tokens, strict=True):
                if true not in (ANY, guess):
                    errors.append({"line": line, "word": word, "true": true, "predicted": guess})
    results["token_accuracy"] = metrics.flat_accuracy_score(y, predicted)
    results["sentence_accuracy"] = metrics.sequence_accuracy_score(y, predicted)
    return results, errors


def _described(error: Record) -> str:
    """Return the line for an error. One in a text has no "line", and shows its offsets instead."""
    if "word" in error:
        return "line {line}: {word!r} is {true}, predicted {predicted}".format_map(error)
    sides = [
        f"{side} {error[f'{side}_type']} {error[f'{side}_text']!r}"
        + ("" if "line" in error else f" at {error[f'{side}_start']}-{error[f'{side}_stop']}")
        for side in ("true", "predicted")
        if error[f"{side}_type"] is not None
    ]
    place = f"line {error['line']}" if "line" in error else error["place"]
    return f"{place}: {error['kind']}: {', '.join(sides)}"
