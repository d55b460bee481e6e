"""Letter accuracy on ocr of a classifier, of a CRF, and of the CRF on the classifier's scores.

SKCRF_DATA=... python -m benchmarks.token_scores
"""

import time

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from benchmarks import workloads
from skcrf import CRFClassifier
from skcrf.features import TokenScores

CLASSIFIERS = {
    "RBF SVM on 40 components": make_pipeline(PCA(40, random_state=0), SVC()),
    "100 extra trees": ExtraTreesClassifier(random_state=0),
}


def main() -> None:
    X, y, X_test, y_test = workloads.load("ocr")
    print(f"CRF on the pixels: {CRFClassifier().fit(X, y).score(X_test, y_test):.3f}\n")
    print("| classifier | alone | with the CRF | with the CRF, not cross-fitted |")
    print("| --- | --- | --- | --- |")
    for name, classifier in CLASSIFIERS.items():
        scorer = TokenScores(classifier)
        held_out, seen = scorer.fit_transform(X, y), scorer.transform(X)
        test_scores = scorer.transform(X_test)
        alone = scorer.classes_[np.concatenate(test_scores).argmax(axis=1)]
        accuracies = [np.mean(alone == np.concatenate(y_test))]
        accuracies += [
            CRFClassifier().fit(s, y).score(test_scores, y_test) for s in (held_out, seen)
        ]
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in accuracies)} |", flush=True)
    print(f"\n{time.process_time():.0f} s of processor time")


if __name__ == "__main__":
    main()
