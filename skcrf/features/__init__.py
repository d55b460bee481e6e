"""Turn tokens into features."""

from skcrf.features._batch import SequenceBatch
from skcrf.features._featurizer import TokenFeaturizer
from skcrf.features._grid import grid_graph
from skcrf.features._per_token import PerToken
from skcrf.features._token_scores import TokenScores
from skcrf.features._vectorizer import SequenceVectorizer

__all__ = [
    "PerToken",
    "SequenceBatch",
    "SequenceVectorizer",
    "TokenFeaturizer",
    "TokenScores",
    "grid_graph",
]

# Pickles name a class by its module, and private modules must stay free to move.
SequenceBatch.__module__ = SequenceVectorizer.__module__ = __name__
TokenFeaturizer.__module__ = grid_graph.__module__ = __name__
PerToken.__module__ = TokenScores.__module__ = __name__
