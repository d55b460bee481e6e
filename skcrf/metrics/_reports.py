"""Tables of scores by label."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from skcrf._utils.exports import public
from skcrf._utils.typing import Label, LabelSequences, SampleWeight
from skcrf.metrics._entities import Annotations, compare
from skcrf.metrics._matching import KINDS, Comparison
from skcrf.metrics._pairs import Pairs, token_pairs
from skcrf.metrics._scores import AVERAGES, ZeroDivision, f_score

Report = str | dict[str, dict[str, float] | float]  # a dict by row and column if `output_dict`
Table = list[list[float]]  # a row for each label, and then one for each average
_BETAS = {"precision": 0, "recall": np.inf, "f1-score": 1}
_COLUMNS = (*_BETAS, "support")
_COUNTS = ("predicted", *KINDS)
_TOTALS = [f"{average} avg" for average in AVERAGES]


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
    pairs = token_pairs(y_true, y_pred, sample_weight, labels)
    names = _names(pairs, target_names)
    table = _table(pairs, zero_division)
    # If all labels are scored, each micro average is the accuracy, which is then shown once.
    has_accuracy = pairs.labels == pairs.classes
    totals = ["accuracy", *_TOTALS[1:]] if has_accuracy else _TOTALS
    if output_dict:
        report = _as_dict(names + totals, _COLUMNS, table)
        return report | {"accuracy": table[-3][0]} if has_accuracy else report
    cells = _cells(table, digits)
    if has_accuracy:
        cells[-3][:2] = "", ""
    return _printed("", _COLUMNS, names, totals, cells)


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
    comparison = compare(y_true, y_pred, strict, runs, labels, sample_weight)
    return entity_report(comparison, target_names, digits, output_dict, zero_division)


def entity_report(
    comparison: Comparison,
    target_names: Iterable[str] | None,
    digits: int,
    output_dict: bool,
    zero_division: ZeroDivision,
) -> Report:
    pairs = comparison.pairs()
    names = _names(pairs, target_names)
    exact = _table(pairs, zero_division)
    quietly = 0 if zero_division == "warn" else zero_division  # The first table has warned.
    overlap = _table(comparison.pairs(overlap=True), quietly)
    counts = _counts(comparison, pairs.labels)
    if output_dict:
        columns = [*_COLUMNS, *_COUNTS, *(f"overlap-{key}" for key in _BETAS)]
        rows = [a + b + c for a, b, c in zip(exact, counts, overlap, strict=True)]
        return _as_dict(names + _TOTALS, columns, rows)
    sums = [[f"{count:.10g}" for count in row] for row in counts]
    return "\n".join(
        [
            _printed("", _COLUMNS, names, _TOTALS, _cells(exact, digits)),
            _printed("counts", _COUNTS, names, ["all"], sums),
            _printed("overlapping", _COLUMNS[:-1], names, ["all"], _cells(overlap, digits)),
        ]
    )


def _names(pairs: Pairs, target_names: Iterable[str] | None) -> list[str]:
    """Return the name of each label's row."""
    names = list(map(str, pairs.labels if target_names is None else target_names))
    if not pairs.labels:
        return ["(none)"]
    if len(names) != len(pairs.labels):
        raise ValueError(f"target_names must have a name for each of {pairs.labels!r:.200}.")
    return names


def _table(pairs: Pairs, zero_division: ZeroDivision) -> Table:
    """Return the scores and the support."""
    tallies = pairs.tallies()
    columns = [
        np.hstack([f_score(tallies, beta, average, zero_division) for average in (None, *AVERAGES)])
        for beta in _BETAS.values()
    ]
    support = tallies[-1].tolist()
    support += [sum(support)] * len(AVERAGES)
    return [[*map(float, row), n] for *row, n in zip(*columns, support, strict=True)]


def _counts(comparison: Comparison, types: list[Label]) -> Table:
    """Count the predictions and each kind of match."""
    counts: dict[tuple[object, str], float] = defaultdict(int)
    for match in comparison.matches:
        entity = match.entity
        weight = comparison.weight(entity)
        counts[entity.type, match.kind] += weight
        if match.predicted:
            counts[match.predicted.type, "predicted"] += weight
    rows = [[counts[kind, column] for column in _COUNTS] for kind in types or [""]]
    return rows + [list(map(sum, zip(*rows, strict=True)))] * len(AVERAGES)


def _as_dict(
    names: list[str], columns: Sequence[str], table: Table
) -> dict[str, dict[str, float] | float]:
    """Name the rows and the columns. As in scikit-learn, the support is a float."""
    return {
        name: dict(zip(columns, row, strict=False)) | {"support": float(row[3])}
        for name, row in zip(names, table, strict=True)
    }


def _cells(table: Table, digits: int) -> list[list[str]]:
    return [[*(f"{score:.{digits}f}" for score in scores), str(n)] for *scores, n in table]


def _printed(
    title: str, columns: Sequence[str], names: list[str], totals: list[str], cells: list[list[str]]
) -> str:
    """Lay out as many rows and columns of `cells` as have names, as scikit-learn does."""
    width = max(map(len, names + _TOTALS))
    lines = [
        f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in row[: len(columns)]) + "\n"
        for name, row in zip([title, *names, *totals], [columns, *cells], strict=False)
    ]
    lines.insert(-len(totals), "\n")
    lines.insert(1, "\n")
    return "".join(lines)
