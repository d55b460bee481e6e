"""Write tiny models and their answers: ``python -m tests.estimators.saved.make``.

Run it for each new format or estimator. The files that exist stay as they are.
"""

import json
from pathlib import Path

import joblib

from skcrf import (
    CRFClassifier,
    CRFClassifierCV,
    Graph,
    GraphCRFClassifier,
    HiddenCRFClassifier,
    HMMClassifier,
    MEMMClassifier,
)
from skcrf._persistence import FORMAT
from tests.estimators.helpers import as_tags, make_dicts


def with_every_kind_of_feature(X):
    def extended(t):
        return {**t, "tags": [t["w"], "é"], "in": {"big": t["size"] > 1}, "v": [t["size"], 0.5]}

    return [[extended(token) for token in x] for x in X]


def as_input(kind, X):
    """Return the sequences as they are, or for the graph model as paths with edge features."""
    if kind != "_graph":
        return X
    edges = [[(t - 1, t) for t in range(1, len(x))] for x in X]
    features = [[{"size": token["size"]} for token in x[1:]] for x in X]
    return list(map(Graph, X, edges, features))


def write(kind, model, y):
    path = Path(__file__).with_name(f"format_{FORMAT}{kind}.joblib")
    if path.exists():
        return
    joblib.dump(model.fit(as_input(kind, with_every_kind_of_feature(make_dicts()[0])), y), path)
    X = with_every_kind_of_feature(make_dicts(4, seed=1)[0])
    proba = [rows.tolist() for rows in model.predict_proba(as_input(kind, X))]
    answers = {"X": X, "labels": list(model.predict(as_input(kind, X))), "marginals": proba}
    path.with_suffix(".json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    _, y = make_dicts()
    write("", CRFClassifier(c1=0.1, c2=0.5), y)
    rich = {"order": 2, "edge_features": ["noise", "size"], "constraints": "bio"}
    write("_rich", CRFClassifier(c1=0.1, c2=0.5, **rich), as_tags(y))
    write("_cv", CRFClassifierCV(c2s=[0.5, 2], cv=2), y)
    write("_graph", GraphCRFClassifier(c1=0.1, c2=0.5), y)
    write("_hmm", HMMClassifier(order=2), y)
    write("_memm", MEMMClassifier(c1=0.1, c2=0.5), y)
    write("_hidden", HiddenCRFClassifier(n_states=2, random_state=0), [row[0] for row in y])
