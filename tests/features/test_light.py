"""Tokens become numbers without SciPy and scikit-learn."""

import subprocess
import sys

SCRIPT = """
import importlib.util, sys
import numpy as np

# Stand in for the package's __init__, so that only the imports of the features count.
sys.modules["skcrf"] = importlib.util.module_from_spec(importlib.util.find_spec("skcrf"))
from skcrf._models.chain.model import ChainModel
from skcrf._models.weights import SparseRows
from skcrf._utils.spelling import pack
from skcrf.features._vectorizing import Vocabulary, encode, learn
from skcrf.features._words.featurizer import FittedFeaturizer

sizes = dict.fromkeys(["window", "bag", "prefixes", "suffixes", "word_ngrams", "column_ngrams"], 1)
settings = sizes | {"shapes": True, "match_case": False, "same_split": False, "all_matches": True}
settings |= {"gazetteers": {"city": pack([["paris"]], same_split=False)}}
featurizer = FittedFeaturizer.from_state({"settings": settings, "n_columns_": 1})
dicts = list(featurizer.featurize([["in", "Paris"]]))
assert dicts[0][1]["in(city)"] == "U"

for X in dicts, [np.eye(2)]:
    assert encode(X, Vocabulary.from_state(learn(X).vocabulary.to_state())).n_tokens == 2
assert encode([[{}]], learn([[{"n": 2}, {"n": 4}]]).vocabulary).values.tolist() == [3]
some = Vocabulary.from_state({"form": "sparse", "width": 3, "columns": np.int64([2])})
batch = encode([np.array([[1, 0, 0], [0, 0, 5], [0, 0, 0]])], some)
assert (batch.indptr.tolist(), batch.values.tolist()) == ([0, 0, 1, 1], [5])

vocabulary = learn(featurizer.featurize([["in", "Paris"]])).vocabulary
states = SparseRows.of_array(np.array([[name == "in(city)=U", 0.0] for name in vocabulary.names()]))
zeros = np.zeros(2)
model = ChainModel(vocabulary, ["LOC", "O"], states, np.r_[0, 0.5], zeros, zeros, np.zeros((2, 2)))
assert model.predict(featurizer.featurize([["to", "PARIS"]])) == [["O", "LOC"]]
print(*sorted({"scipy", "sklearn"} & sys.modules.keys()))
"""


def test_neither_is_imported():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (result.stdout.strip(), result.stderr) == ("", "")
