"""CRFClassifierCV against GridSearchCV on ner: ten values of c2, three folds, entity F1.

Whole calls of fit are timed, with the refit, and each has two cores. Needs the bench extra and the
corpora in SKCRF_DATA.
"""

import argparse
import time

import numpy as np
from sklearn.model_selection import GridSearchCV

from benchmarks import report, workloads
from benchmarks.chains import Rows, print_table
from benchmarks.compare import positive
from skcrf import CRFClassifier, CRFClassifierCV, metrics

C2S = np.logspace(-2, 1, 10)


def compare(data: workloads.Workload) -> Rows:
    shared = {"cv": 3, "scoring": metrics.get_scorer("entity_f1"), "n_jobs": 2}
    searches = [
        GridSearchCV(CRFClassifier(), {"c2": C2S}, error_score="raise", **shared),
        CRFClassifierCV(c2s=C2S, **shared),
    ]
    yield [
        "search",
        "picks `c2`",
        "cross-validated F1",
        "test F1",
        "fit",
        "share of the grid's time",
    ]
    times = []
    for search in searches:
        start = time.perf_counter()
        search.fit(data.X_train, data.y_train)
        times.append(time.perf_counter() - start)
        yield [
            f"`{type(search).__name__}`",
            f"{search.best_params_['c2']:.3g}",
            search.best_score_,
            metrics.entity_f1_score(data.y_test, search.predict(data.X_test)),
            f"{times[-1]:.1f} s",
            f"{times[-1] / times[0]:.2f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument(
        "--sequences", type=positive, metavar="N", help="use only the first N of each split"
    )
    options = parser.parse_args()
    print(report.describe_machine(), end="\n\n")
    print_table(compare(workloads.load("ner", n_sequences=options.sequences)))


if __name__ == "__main__":
    main()
