"""Markdown tables from the runs of `benchmarks.compare`.

A run is one repeat of one workload at one setting. It holds the figures of the peer, and ours for
each number of threads. Ratios are taken within a run, and the tables give their medians.
"""

import os
import platform
import re
from collections import defaultdict
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import skcrf
from skcrf import _simd

OBJECTIVE_TOLERANCE = 1e-4

Pairs = list[tuple[dict[str, float], dict[str, float]]]  # the peer's figures and ours, per repeat


def describe_machine() -> str:
    """Name the processor and the versions that the figures depend on."""
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ["sklearn-crfsuite", "python-crfsuite", "scikit-learn", "numpy", "scipy"]
    return (
        f"{names[0] if names else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{max(_simd.AVAILABLE, key=_simd.AVAILABLE.__getitem__)}; "
        f"Python {platform.python_version()}, skcrf {skcrf.__version__}, "
        + ", ".join(f"{package} {version(package)}" for package in packages)
    )


def tables(runs: list[dict[str, Any]]) -> str:
    """Return a table each for training, the models, prediction and footprint."""
    rows: dict[tuple[str, ...], Pairs] = defaultdict(list)
    for run in runs:
        for threads, ours in run["skcrf"].items():
            rows[run["workload"], run["setting"], str(threads)].append((run["peer"], ours))

    sections = ["Each cell gives medians: sklearn-crfsuite / skcrf, and the ratio within a run."]
    for title, columns in _TABLES.items():
        lines = [["workload", "setting", "threads", *columns], ["---"] * (3 + len(columns))]
        lines += [
            [*key, *(cell(pairs) for cell in columns.values())] for key, pairs in rows.items()
        ]
        sections += [f"### {title}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(sections)


def _both(figure: str, style: str, unit: float = 1) -> Callable[[Pairs], str]:
    def cell(pairs: Pairs) -> str:
        sides = zip(*pairs, strict=True)
        return " / ".join(format(median(f[figure] for f in side) / unit, style) for side in sides)

    return cell


def _speed_up(figure: str, style: str = ",.1f", unit: float = 1e-3) -> Callable[[Pairs], str]:
    def cell(pairs: Pairs) -> str:
        ratio = median(peer[figure] / ours[figure] for peer, ours in pairs)
        return f"{_both(figure, style, unit)(pairs)} (**{ratio:.2f}×**)"

    return cell


def _share(figure: str) -> Callable[[Pairs], str]:
    def cell(pairs: Pairs) -> str:
        share = median(ours[figure] / max(peer[figure], 1) for peer, ours in pairs)
        return f"{_both(figure, ',.2f', 1e6)(pairs)} (**{share:.0%}**)"

    return cell


def _gaps(pairs: Pairs) -> list[float]:
    return [(ours["objective"] - peer["objective"]) / peer["objective"] for peer, ours in pairs]


def _fit_speed_up(pairs: Pairs) -> str:
    if all(gap <= OBJECTIVE_TOLERANCE for gap in _gaps(pairs)):
        return _speed_up("fit", ",.2f", 1)(pairs)
    return f"{_both('fit', ',.2f')(pairs)} (**does not count**: objective too high)"


_TABLES: dict[str, dict[str, Callable[[Pairs], str]]] = {
    "Training (times as fast)": {
        "repeats": lambda pairs: str(len(pairs)),
        "`fit`, s": _fit_speed_up,
        "CPU time, s": _both("fit_cpu", ",.2f"),
        "iterations": _both("iterations", ".0f"),
    },
    "Models": {
        "objective": _both("objective", ",.2f"),
        "worst relative gap": lambda pairs: f"{max(_gaps(pairs)):+.1e}",
        "entity F1 (ner, chunk) or accuracy": _both("score", ".4f"),
    },
    "Prediction on the test split (times as fast)": {
        "`predict`, ms": _speed_up("predict"),
        "`predict_proba`, ms": _speed_up("predict_proba"),
        "one sentence per call, ms": _speed_up("predict_each"),
        "load and tag the first sentence, ms": _speed_up("load_and_tag"),
    },
    "Footprint (share of the peer's)": {
        "peak memory of `fit` above the data, MB": _share("memory"),
        "saved model, MB": _share("size"),
    },
}
