"""Write a tiny machine and its answers: ``python -m tests.estimators.saved.make_boltzmann``."""

import json
from pathlib import Path

import joblib

from skcrf import ConditionalBoltzmannMachine
from skcrf._persistence import FORMAT

if __name__ == "__main__":
    X, Y = [[0, 1], [1, 0], [1, 1], [2, -1]], [[1, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 1]]
    model = ConditionalBoltzmannMachine(c2=0.1, n_hidden=2, three_way=True, random_state=0)
    path = Path(__file__).with_name(f"format_{FORMAT}_boltzmann.joblib")
    with path.open("xb") as file:
        joblib.dump(model.fit(X, Y), file)
    labels, marginals = model.predict(X).tolist(), model.predict_proba(X).tolist()
    answers = {"X": X, "labels": labels, "marginals": marginals}
    path.with_suffix(".json").write_text(json.dumps(answers) + "\n")
