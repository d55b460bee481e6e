"""Write two tiny models and their answers: ``python -m tests.estimators.saved.make``.

Run it once for each new format. The files of earlier formats stay as they are.
"""

import json
from pathlib import Path

import joblib

from skcrf import CRFClassifier
from skcrf._persistence import FORMAT
from tests.estimators.helpers import as_tags, make_dicts


def with_every_kind_of_feature(X):
    def extended(t):
        return {**t, "tags": [t["w"], "é"], "in": {"big": t["size"] > 1}, "v": [t["size"], 0.5]}

    return [[extended(token) for token in x] for x in X]


def write(name, y, **settings):
    X, _ = make_dicts()
    model = CRFClassifier(c1=0.1, c2=0.5, **settings).fit(with_every_kind_of_feature(X), y)
    X = with_every_kind_of_feature(make_dicts(4, seed=1)[0])
    proba = [rows.tolist() for rows in model.predict_proba(X)]
    path = Path(__file__).with_name(f"{name}.joblib")
    with path.open("xb") as file:
        joblib.dump(model, file)
    answers = {"X": X, "labels": model.predict(X), "marginals": proba}
    path.with_suffix(".json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    _, y = make_dicts()
    write(f"format_{FORMAT}", y)
    write(
        f"format_{FORMAT}_rich",
        as_tags(y),
        order=2,
        edge_features=["noise", "size"],
        constraints="bio",
    )
