"""Tables of scores by label."""

from collections.abc import Iterable
from typing import Literal

from skcrf._utils.exports import public
from skcrf._utils.typing import Label, LabelSequences, SampleWeight
from skcrf.metrics._entities import Annotations, compare
from skcrf.metrics._matching import KINDS, Comparison
from skcrf.metrics._pairs import Pairs, token_pairs

ReportDict = dict[str, dict[str, float]]  # by row, and then by column
Report = str | ReportDict  # a dict if `output_dict` is true
ZeroDivision = Literal["warn"] | float
_SCORES = ("precision", "recall", "f1-score")
_COUNTS = ("predicted", *KINDS)
_TOTALS = ("micro avg", "macro avg", "weighted avg")


@public("skcrf.metrics")
def flat_classification_report(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    labels: Iterable[Label] | None = None,
    *,
    sample_weight: SampleWeight = None,
    target_names: Iterable[str] | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
) -> Report:
    """Return a table of each label's precision, recall and F1 over all tokens.

    `sample_weight` is as in `flat_accuracy_score`. The other options and the result, a string or
    a dict, are as in `sklearn.metrics.classification_report`.
    """
    from sklearn.metrics import classification_report

    pairs = token_pairs(y_true, y_pred, sample_weight, labels)
    return classification_report(
        **pairs.arguments(),
        target_names=_names(pairs, target_names),
        digits=digits,
        output_dict=output_dict,
        zero_division=zero_division,
    )


@public("skcrf.metrics")
def entity_classification_report(
    y_true: Annotations,
    y_pred: Annotations,
    labels: Iterable[Label] | None = None,
    *,
    strict: str | None = None,
    runs: bool = False,
    sample_weight: SampleWeight = None,
    target_names: Iterable[str] | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
) -> Report:
    """Return each entity type's precision, recall and F1, its counts, and its overlap scores.

    The counts are "predicted", "correct", and the four kinds of `entity_errors`, of which
    "spurious" goes by the predicted type and the others by the true one. "overlap-precision",
    "overlap-recall" and "overlap-f1-score" count a misplaced entity as right.

    `labels` lists the types to show. The entities, `strict`, `runs` and `sample_weight` are as in
    `entity_f1_score`, the rest and the result as in `flat_classification_report`.
    """
    from sklearn.metrics import classification_report

    comparison = compare(y_true, y_pred, strict, runs, labels, sample_weight)
    pairs = comparison.pairs()
    names = _names(pairs, target_names)
    exact = classification_report(
        **pairs.arguments(),
        target_names=names,
        digits=digits,
        output_dict=output_dict,
        zero_division=zero_division,
    )
    overlap = classification_report(
        **comparison.pairs(overlap=True).arguments(),
        target_names=names,
        output_dict=True,
        zero_division=0 if zero_division == "warn" else zero_division,  # It has warned once.
    )
    counts = _counts(comparison, pairs.labels, names)
    if output_dict:
        return {
            name: row | counts[name] | {f"overlap-{key}": overlap[name][key] for key in _SCORES}
            for name, row in exact.items()
        }
    return "\n".join(
        [
            exact,
            _printed("counts", names, counts, _COUNTS, ".10g"),
            _printed("overlapping", names, overlap, _SCORES, f".{digits}f"),
        ]
    )


def _names(pairs: Pairs, target_names: Iterable[str] | None) -> list[str]:
    """Return the name of each label's row."""
    if target_names is None:
        return list(map(str, pairs.labels)) or ["(none)"]
    return list(target_names)


def _counts(comparison: Comparison, types: list[Label], names: list[str]) -> ReportDict:
    """Count the predictions and each kind of match, for each type's row and for the totals."""
    table: ReportDict = {name: dict.fromkeys(_COUNTS, 0) for name in [*names, *_TOTALS]}
    name_of = dict(zip(types, names, strict=False))
    for match in comparison.matches:
        for column, entity in [(match.kind, match.entity), ("predicted", match.predicted)]:
            if entity and entity.type in name_of:
                for row in (name_of[entity.type], *_TOTALS):
                    table[row][column] += comparison.weight(match.entity)
    return table


def _printed(
    title: str, names: list[str], table: ReportDict, columns: Iterable[str], spec: str
) -> str:
    """Lay out the rows `names` and their total, with the columns in line with scikit-learn's."""
    width = max(map(len, [*names, *_TOTALS]))

    def line(heading: str, cells: Iterable[str]) -> str:
        return f"{heading:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def numbers(row: str) -> list[str]:
        # Sums of weights may be off in their last digits.
        return [format(round(table[row][column], 12), spec) for column in columns]

    body = "".join(line(name, numbers(name)) for name in dict.fromkeys(names))
    return "\n".join([line(title, columns), body, line("all", numbers("micro avg"))])
