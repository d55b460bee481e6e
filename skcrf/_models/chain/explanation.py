"""Why a chain gave its labels: the terms of a path's score, and those by which it won.

A path's score is a sum, as `model.py` writes it out, so the terms add up to it exactly. Two paths
through one sequence share log Z, so the difference of their scores is that of their log
probabilities.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from skcrf._data.labels import as_list, read_labels
from skcrf._models.chain._terms import contributions
from skcrf._models.chain.model import ChainModel, MEMMModel
from skcrf._models.chain.score_table import ScoreTable, Term, TokenRow, printable, signed
from skcrf._utils.exports import public
from skcrf._utils.typing import Ints, Label, PartialLabel, TokenSequence
from skcrf.features._vectorizing import SequenceBatch, Vocabulary

_NAME_WIDTH = 60
_NAMES: WeakKeyDictionary[Vocabulary, list[str]] = WeakKeyDictionary()


@public("skcrf")
class Contribution(NamedTuple):
    """What one feature of one token adds to the score of a path.

    Attributes
    ----------
    name : str
        The feature, as in ``feature_names_``.
    value : float
        Its value at this token.
    weight : float
        Its weight for the token's label, or for the step into it if it is an edge feature.
    score : float
        ``value * weight``.
    """

    name: str
    value: float
    weight: float
    score: float


@public("skcrf")
@dataclass(frozen=True)
class TokenExplanation:
    """What one token adds to the score of a path. A term that does not apply is zero or empty.

    Attributes
    ----------
    label : object
        The token's label on the path.
    features : list of Contribution
        The features whose value and weight are not zero, by falling absolute score.
    edge_features : list of Contribution
        The same for the edge features, which score the step from the previous label.
    intercept : float
        The weight of the label itself.
    start, end : float
        Its weight as the first label, and as the last.
    transition : float
        The weight of the step from the previous label.
    triple : float
        With ``order=2``, the weight of the two previous labels followed by this one.
    normalizer : float
        In a `PathComparison` from a MEMM, what normalizing the steps adds for this label.
    score : float
        The sum of all these.
    """

    label: Label
    features: list[Contribution]
    edge_features: list[Contribution]
    intercept: float
    start: float
    end: float
    transition: float
    triple: float
    normalizer: float = 0.0

    @property
    def score(self) -> float:
        features = sum(feature.score for feature in self.features + self.edge_features)
        steps = self.transition + self.triple + self.normalizer
        return features + self.intercept + self.start + self.end + steps


class _ShownAsTable(ABC):
    @abstractmethod
    def _table(self) -> ScoreTable: ...

    def __repr__(self) -> str:
        return self._table().as_text()

    def _repr_html_(self) -> str:
        return self._table().as_html()


@public("skcrf")
@dataclass(frozen=True, repr=False)
class Explanation(_ShownAsTable):
    """The terms of a path's score, token by token. It prints as a table, in a notebook too.

    Attributes
    ----------
    tokens : list of length TokenExplanation
    labels : list of length labels
        The path.
    score : float
        The sum of the tokens' scores, which is ``log p(labels | x) + log Z(x)``.
    words : list of length str, or None
        What the table shows beside each token's position.
    """

    tokens: list[TokenExplanation]
    words: list[str] | None = None

    @property
    def labels(self) -> list[Label]:
        return [token.label for token in self.tokens]

    @property
    def score(self) -> float:
        return sum((token.score for token in self.tokens), 0.0)

    def _table(self) -> ScoreTable:
        labels = _short_labels(self)
        rows = [
            TokenRow(t, printable(token.label), token.score, _terms(token, labels, t))
            for t, token in enumerate(self.tokens)
        ]
        noun = "token" if len(rows) == 1 else "tokens"
        heading = f"Explanation of {len(rows):,} {noun}, path score {signed(self.score)}"
        return ScoreTable(heading, rows, self.words)


@public("skcrf")
class Difference(NamedTuple):
    """What one term adds to the predicted path, beyond what it adds to the true one.

    Attributes
    ----------
    position : int
        The token.
    name : str
        A feature, or in brackets a step or a weight of the label itself.
    score : float
        It is positive if the term favours the prediction, and ``inf`` for a true step that the
        constraints forbid.
    """

    position: int
    name: str
    score: float


@public("skcrf")
@dataclass(frozen=True, repr=False)
class PathComparison(_ShownAsTable):
    """Why the true labels lost. It prints as a table of the tokens where the two paths part.

    Attributes
    ----------
    predicted, true : Explanation
        The terms of each path.
    margin : float
        By how much the prediction won, which is ``log p(predicted | x) - log p(true | x)``.
    differences : list of Difference
        The terms that add up to the margin, from the one that did the true labels most harm.
    """

    predicted: Explanation
    true: Explanation

    @property
    def margin(self) -> float:
        return sum((difference.score for difference in self.differences), 0.0)

    @property
    def differences(self) -> list[Difference]:
        found = [Difference(row.position, *term) for row in self._rows() for term in row.terms]
        return sorted(found, key=lambda difference: -difference.score)

    def _rows(self) -> Iterator[TokenRow]:
        """Yield the tokens where the paths differ, without the terms that cancel."""
        labels = _short_labels(self.predicted)
        true_labels = _short_labels(self.true)
        pairs = zip(self.predicted.tokens, self.true.tokens, strict=True)
        for t, (predicted, true) in enumerate(pairs):
            scores: dict[str, float] = defaultdict(float)
            for name, score in _terms(predicted, labels, t):
                scores[name] += score
            for name, score in _terms(true, true_labels, t):
                scores[name] -= score
            terms = [Term(name, score) for name, score in scores.items() if score]
            is_wrong = predicted.label != true.label
            if terms or is_wrong:
                label = f"{labels[t]}, not {true_labels[t]}" if is_wrong else labels[t]
                yield TokenRow(t, label, sum(term.score for term in terms), terms)

    def _table(self) -> ScoreTable:
        heading = "The predicted labels are the true ones"
        if rows := list(self._rows()):
            heading = f"The true labels lose by {signed(self.margin)}; positive terms are to blame"
        return ScoreTable(heading, rows, self.predicted.words)


def explain(
    model: ChainModel,
    x: TokenSequence,
    y: Iterable[PartialLabel] | None,
    words: Iterable[object] | None,
) -> Explanation | PathComparison:
    """Explain the best path through one sequence, or compare it with the true one."""
    batch = model.encode([x])
    shown = None
    if words is not None:
        shown = list(map(str, as_list(words, "words", "Give one for each token.")))
        if len(shown) != batch.n_tokens:
            raise ValueError(f"x has {batch.n_tokens} tokens but words has {len(shown)}.")
    best = model.decode(batch)
    predicted = Explanation(_explain_tokens(model, batch, best), shown)
    if y is None:
        return predicted

    y = as_list(y, "y", "Give the labels of the one sequence.")
    labels = read_labels([y], "y", batch.offsets)
    candidates = model.known_candidates(labels)
    if labels.is_exact.all():  # These are explained even if the constraints forbid them.
        path = candidates.argmax(axis=1)[labels.codes]
    else:
        path = model.decode(batch, labels.to_lists())
    true = predicted
    if (path != best).any():
        true = Explanation(_explain_tokens(model, batch, path), shown)
    if isinstance(model, MEMMModel):  # Its paths differ in their normalizers too.
        return PathComparison(_normalized(predicted, model, batch), _normalized(true, model, batch))
    return PathComparison(predicted, true)


def _normalized(explanation: Explanation, model: MEMMModel, batch: SequenceBatch) -> Explanation:
    """Give each token the amount by which normalizing the steps moves its label's unary score."""
    [(_, raw)] = ChainModel.lattices(model, batch)
    changes = raw.locally_normalized().unary - raw.unary
    tokens = [
        replace(token, normalizer=float(change[model.classes.index(token.label)]))
        for token, change in zip(explanation.tokens, changes, strict=True)
    ]
    return replace(explanation, tokens=tokens)


def _explain_tokens(model: ChainModel, batch: SequenceBatch, path: Ints) -> list[TokenExplanation]:
    """Explain a path, given as indices into the classes, through the one sequence of `batch`."""
    vocabulary = batch.vocabulary
    if vocabulary not in _NAMES:  # Naming all features once is quicker than a few on every call.
        _NAMES[vocabulary] = vocabulary.names()
    names = _NAMES[vocabulary]
    features = contributions(batch, model.states, path.tolist(), names, Contribution)
    edge_features: list[list[Contribution]] = [[] for _ in features]
    if model.edges is not None:
        steps = np.roll(path, 1) * len(model.classes) + path
        steps[:1] = -1  # No step leads into the first token.
        edge_features = contributions(batch, model.edges, steps.tolist(), names, Contribution)
    start, end, transition, triple = np.zeros((4, len(path)))
    start[:1] = model.start[path[:1]]
    end[-1:] = model.end[path[-1:]]
    transition[1:] = model.transitions[path[:-1], path[1:]]
    if model.triples is not None:
        triple[2:] = model.triples[path[:-2], path[1:-1], path[2:]]
    weights = np.array([model.intercept[path], start, end, transition, triple]).tolist()
    return list(map(TokenExplanation, model.names(path), features, edge_features, *weights))


def _short_labels(explanation: Explanation) -> list[str]:
    return [printable(label, _NAME_WIDTH) for label in explanation.labels]


def _terms(token: TokenExplanation, labels: list[str], t: int) -> list[Term]:
    """Name the terms of the token at position `t` of a path with these labels."""
    last_three = labels[max(t - 2, 0) : t + 1]
    step = " → ".join(last_three[-2:])
    triple = " → ".join(last_three)
    return [
        *(Term(_feature(term), term.score) for term in token.features),
        *(Term(f"{_feature(term)} ({step})", term.score) for term in token.edge_features),
        Term(f"({step})", token.transition),
        Term(f"({triple})", token.triple),
        Term("(intercept)", token.intercept),
        Term("(start)", token.start),
        Term("(end)", token.end),
        Term("(normalizer)", token.normalizer),
    ]


def _feature(term: Contribution) -> str:
    name = printable(term.name, _NAME_WIDTH)
    return name if term.value == 1 else f"{name} × {term.value:.4g}"
