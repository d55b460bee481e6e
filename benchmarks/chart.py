"""Print the tables, and draw the chart, of one or more JSON files from `benchmarks.compare`."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from benchmarks import report


def draw(runs: list[dict[str, Any]], path: Path) -> None:
    ratios: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=lambda run: run["setting"]):
        for threads, ours in run["skcrf"].items():
            case = f"{run['workload']}, {run['setting']}"
            ratios[threads][case].append(run["peer"]["fit"] / ours["fit"])
    cases = list(dict.fromkeys(case for by_case in ratios.values() for case in by_case))
    figure = Figure(figsize=(7, 1 + 0.5 * len(cases)), layout="constrained")
    ax, height = figure.subplots(), 0.8 / len(ratios)
    for i, (threads, by_case) in enumerate(ratios.items()):
        places = [cases.index(case) - 0.4 + (i + 0.5) * height for case in by_case]
        medians = list(map(median, by_case.values()))
        ax.bar_label(ax.barh(places, medians, height, label=f"n_jobs={threads}"), fmt=" {:.0f}×")
    ax.set_yticks(range(len(cases)), cases)
    ax.invert_yaxis()
    ax.margins(x=0.08)
    ax.set_xlabel("fit, times as fast as sklearn-crfsuite")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True, metavar="PNG")
    options = parser.parse_args()
    runs = [run for file in options.files for run in json.loads(file.read_text())["runs"]]
    draw(runs, options.output)
    print(report.tables(runs))


if __name__ == "__main__":
    main()
