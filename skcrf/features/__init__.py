"""Turn tokens into features."""

import sys
from typing import TYPE_CHECKING

from skcrf._utils.exports import export_lazily
from skcrf.features._vectorizing import SequenceBatch

if TYPE_CHECKING:
    from skcrf.features._grid import grid_graph
    from skcrf.features._transformers.embeddings import TokenEmbeddings
    from skcrf.features._transformers.featurizer import TokenFeaturizer
    from skcrf.features._transformers.per_token import PerToken
    from skcrf.features._transformers.token_scores import TokenScores
    from skcrf.features._transformers.union import SequenceUnion
    from skcrf.features._transformers.vectorizer import SequenceVectorizer
    from skcrf.features._transformers.windows import WindowFeatures

__all__ = [
    "PerToken",
    "SequenceBatch",
    "SequenceUnion",
    "SequenceVectorizer",
    "TokenEmbeddings",
    "TokenFeaturizer",
    "TokenScores",
    "WindowFeatures",
    "grid_graph",
]

# The transformers import scikit-learn, which a fitted model does without, as it does grids.
export_lazily(
    sys.modules[__name__],
    {
        "PerToken": "skcrf.features._transformers.per_token",
        "SequenceUnion": "skcrf.features._transformers.union",
        "SequenceVectorizer": "skcrf.features._transformers.vectorizer",
        "TokenEmbeddings": "skcrf.features._transformers.embeddings",
        "TokenFeaturizer": "skcrf.features._transformers.featurizer",
        "TokenScores": "skcrf.features._transformers.token_scores",
        "Vocabulary": "skcrf.features._vectorizing",  # for pickles: users only pass one on
        "WindowFeatures": "skcrf.features._transformers.windows",
        "grid_graph": "skcrf.features._grid",
    },
)
