"""A model in CRFsuite's terms: flat names, state weights and transitions, and nothing else.

Each token but the first has a step into it, and each but the last a step out of it. So if all
tokens get the start and end weights, the steps can take them back where they do not belong:

    transitions'[i, j] = transitions[i, j] - end[i] - start[j]
    intercept' = intercept + start + end

That leaves the intercept, which becomes the weights of a feature that every token has.
"""

import numpy as np

from skcrf._models.chain.model import ChainModel
from skcrf._models.crfsuite.writing import file_content
from skcrf._models.weights import SparseRows
from skcrf._utils.typing import Label
from skcrf.features._vectorizing import AttributeVocabulary, Vocabulary
from skcrf.features._vectorizing.vocabulary import KeyedVocabulary

# These stand for -inf: in a step, and in a first or a last label. The second also goes into the
# intercept and, negated, into the steps. CRFsuite takes the exponential of each, where it may stand
# twice, so it must lie far nearer to 0.
_FORBIDDEN_STEP = -1e9
_FORBIDDEN_END = -200.0


def exported(model: ChainModel) -> bytes:
    """Return the content of a file with which CRFsuite predicts as the model does."""
    if model.triples is not None:
        raise _refusal("weights for three labels in a row", "Fit with order=1.")
    if model.edges is not None:
        raise _refusal("transitions that depend on features", "Fit with edge_features=None.")
    # A model that came from CRFsuite gives back the very file that it was read from.
    if not isinstance(model.vocabulary, AttributeVocabulary):
        model = model.by_name()
    n_labels = len(model.classes)
    order = np.arange(n_labels) if model.precedence is None else model.precedence
    labels = [encoded_label(model.classes[i]) for i in order]
    row_of = _rows_by_name(model.vocabulary)
    states = model.states

    start = np.nan_to_num(model.start, neginf=_FORBIDDEN_END)
    end = np.nan_to_num(model.end, neginf=_FORBIDDEN_END)
    steps = np.nan_to_num(model.transitions - end[:, None] - start, neginf=_FORBIDDEN_STEP)
    intercept = model.intercept + start + end
    if np.ptp(intercept):  # One that is the same for all labels changes no probability.
        name, value = _bias(model)
        row = row_of.setdefault(name, len(row_of))
        states = SparseRows.of_entries(  # It adds these entries to any that the row has.
            np.r_[states.rows, [row] * n_labels],
            np.r_[states.indices, :n_labels],
            np.r_[states.data, intercept / value],
            (len(row_of), n_labels),
        )
    # The labels go back into the order of the file that the model came from, if any.
    states = states.renumbered(np.arange(len(row_of)), np.argsort(order), states.shape)
    return file_content(labels, list(row_of), states, SparseRows.of_array(steps[order][:, order]))


def missing_keys_warning(model: ChainModel) -> str | None:
    """Return what to tell the user, if the model takes a missing key for its mean."""
    vocabulary = model.vocabulary
    if not (isinstance(vocabulary, KeyedVocabulary) and vocabulary.means):
        return None
    means = {":".join(vocabulary.tree.path(node)): x.item() for node, x in vocabulary.means.items()}
    return (
        "CRFsuite reads a missing number as 0, where this model takes the mean of training. Give "
        f"these keys to every token, with the mean where the value is unknown: {means}."
    )


def _refusal(what: str, remedy: str) -> ValueError:
    return ValueError(f"CRFsuite's file cannot hold {what}. {remedy}")


def encoded_label(label: Label) -> bytes:
    if not isinstance(label, str):
        raise _refusal(f"the label {label!r}", "Convert the labels in y to str, and fit again.")
    text = label.encode(errors="replace")
    if b"\0" in text or text.decode() != label:
        raise _refusal(f"the label {label!r}, with a NUL or a surrogate", "Rename it in y.")
    return text


def _attributes(vocabulary: Vocabulary) -> list[bytes]:
    """Return the name that python-crfsuite gives to each feature."""
    if isinstance(vocabulary, AttributeVocabulary):
        return vocabulary.attributes
    if not isinstance(vocabulary, KeyedVocabulary) or vocabulary.n_dense:
        raise _refusal("arrays or vectors", "Fit on dicts that have a key for each number.")
    # It joins the nested keys and the string value with colons. Many features share their keys.
    tree = vocabulary.tree
    nodes = vocabulary.sparse_nodes
    parents = tree.parents[nodes].tolist()
    prefixes = {parent: ":".join([*tree.path(parent), ""]) for parent in set(parents)}
    names = zip(map(prefixes.__getitem__, parents), tree.texts(nodes), strict=True)
    return [(prefix + text).encode(errors="surrogatepass") for prefix, text in names]


def _rows_by_name(vocabulary: Vocabulary) -> dict[bytes, int]:
    """Return the feature that has each of CRFsuite's names."""
    row_of: dict[bytes, int] = {}
    for feature, name in enumerate(_attributes(vocabulary)):
        if b"\0" in name:
            what = f"the feature {vocabulary.names([feature])[0]!r}, since names end at a NUL"
            raise _refusal(what, "Replace that character in X, and fit again.")
        if row_of.setdefault(name, feature) != feature:  # as with {"a:b": "c"} and {"a": "b:c"}
            one, other = vocabulary.names([row_of[name], feature])
            what = f"both {one!r} and {other!r}, which it names {name.decode(errors='replace')!r}"
            raise _refusal(what, "Rename a key of one of them in X, and fit again.")
    return row_of


def _bias(model: ChainModel) -> tuple[bytes, float]:
    """Return the name and the value of the feature that can carry the intercept."""
    # Only a key that is named so will do. Another, such as "is_ascii", may be constant by chance.
    if isinstance(model.vocabulary, KeyedVocabulary):
        for path, tally in model.vocabulary.readings.tallies.items():
            is_bias = ":".join(path).strip("_").lower() == "bias"
            if is_bias and tally.low.size == 1 and tally.low == tally.high != 0:
                return path[0].encode(), tally.low.item()
    raise _refusal(
        "an intercept, or constraints on the first or last label, without a constant feature",
        "Fit on dicts that all have 'bias': 1. Or else fit with fit_intercept=False, and if there "
        "are such constraints, with constraints=None.",
    )
