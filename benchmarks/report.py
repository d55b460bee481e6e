"""Markdown tables from the runs of `benchmarks.compare`.

A run is one repeat of one workload at one setting. It holds the figures of a rival, and ours for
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
    """Return a table each for training, the models, prediction, spans and footprint."""
    sections = ["Each cell gives medians: the rival / skcrf, and the ratio within a run."]
    for title, (needed, columns) in _TABLES.items():
        rows: dict[tuple[str, ...], Pairs] = defaultdict(list)
        for run in runs:
            for threads, ours in run["skcrf"].items():
                if needed in ours:
                    key = run["workload"], run["setting"], str(threads)
                    rows[key].append((run["peer"] | {"is_fresh": run["is_fresh"]}, ours))
        heading = ["workload", "setting", "threads", *columns]
        lines = [heading, ["---"] * len(heading)]
        lines += [
            [*key, *(cell(pairs) for cell in columns.values())] for key, pairs in rows.items()
        ]
        if rows:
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


def _spans(pairs: Pairs) -> str:
    labels, spans = (median(ours[f"short_{k}"] for _, ours in pairs) for k in ("labels", "spans"))
    return f"{1e6 * spans:.0f} / {1e6 * labels:.0f} (**{spans / labels:.1f}×**)"


# By title: the figure that a run must have, and the columns.
_TABLES: dict[str, tuple[str, dict[str, Callable[[Pairs], str]]]] = {
    "Training (times as fast)": (
        "fit",
        {
            "repeats": lambda pairs: f"{sum(peer['is_fresh'] for peer, _ in pairs)} / {len(pairs)}",
            "`fit`, s": _fit_speed_up,
            "CPU time, s": _both("fit_cpu", ",.2f"),
            "iterations": _both("iterations", ".0f"),
        },
    ),
    "Models": (
        "fit",
        {
            "objective": _both("objective", ",.2f"),
            "worst relative gap": lambda pairs: f"{max(_gaps(pairs)):+.1e}",
            "entity F1 (ner, chunk) or accuracy": _both("score", ".4f"),
        },
    ),
    "Prediction on the test split (times as fast)": (
        "predict",
        {
            "`predict`, ms": _speed_up("predict"),
            "`predict_proba`, ms": _speed_up("predict_proba"),
            "one sentence per call, ms": _speed_up("predict_each"),
            "load and tag the first sentence, ms": _speed_up("load_and_tag"),
        },
    ),
    "Spans of one short sentence (times as slow as its labels)": (
        "short_spans",
        {"skcrf's `predict_spans` / `predict`, µs": _spans},
    ),
    "Footprint (share of the rival's)": (
        "fit",
        {
            "peak memory of `fit` above the data, MB": _share("memory"),
            "saved model, MB": _share("size"),
        },
    ),
}
