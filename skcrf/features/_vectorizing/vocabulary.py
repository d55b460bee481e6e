"""Vocabularies: which feature each key, value or column of the input is."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skcrf._data.ragged import offsets_of
from skcrf._saving.state import checked_array, damaged
from skcrf._utils.checks import is_integer, one_of
from skcrf._utils.exports import public
from skcrf._utils.typing import Floats, Ints, Mask, State
from skcrf.features._vectorizing._name_order import has_rising_names
from skcrf.features._vectorizing._name_table import NameTable
from skcrf.features._vectorizing.frames import Header, column_key
from skcrf.features._vectorizing.readings import ALL_COLUMNS, NO_READINGS, Readings
from skcrf.features._vectorizing.tree import Tree
from skcrf.features._vectorizing.values import (
    COLUMN,
    KINDS,
    NUMBER,
    STRING,
    VALUE,
    VECTOR,
    is_conflict,
    kind_conflict,
)

_ESCAPES = str.maketrans({character: "\\" + character for character in "\\:=["})


@public("skcrf.features")
class Vocabulary(ABC):
    """What the features of a :class:`SequenceBatch` stand for.

    The sparse features come first, and then the dense ones. A vocabulary never changes.
    """

    form: str  # the input that it reads, in words
    saved_forms: tuple[str, ...] = ()  # what its states have under "form"
    n_sparse: int
    n_dense: int
    width: int | None = None  # of positional input
    header: Header | None = None  # of DataFrames
    n_nodes = 1  # in the tree of keys, whose root is the token
    is_by_name = False  # whether it is known to be in the order that `by_name` gives
    is_blank = False  # whether it has seen nothing at all, not even the form of the input

    def __len__(self) -> int:
        return self.n_sparse + self.n_dense

    @property
    def columns(self) -> NDArray[np.int64] | None:
        """Each feature's column in positional input, or None if the input has keys."""
        return None

    def names(self, indices: ArrayLike | None = None) -> list[str]:
        """Return the distinct names of these features, or of all."""
        if indices is None:
            return self._names(np.arange(len(self)))
        array = np.asarray(indices)
        is_valid = array.dtype.kind in "iu" and ((array >= 0) & (array < len(self))).all()
        if array.ndim != 1 or (array.size and not is_valid):
            raise ValueError(f"indices must be a 1-D array of integers in [0, {len(self)}).")
        return self._names(array.astype(np.intp, copy=False))

    @abstractmethod
    def by_name(self, sparse_features: Ints) -> tuple["Vocabulary", Ints]:
        """Keep these sparse features and all the dense ones, numbered in the order of their names.

        Training numbers features as it meets them, and in that order the names of word pairs spell
        out its text. So whatever can be saved keeps the vocabulary that this returns. With it
        comes the index here of each of its features.
        """

    def locate(self, other: "Vocabulary") -> NDArray[np.int64]:
        """Return the index here of each feature of `other`, or -1 where it is absent."""
        if self.is_blank or other.is_blank:
            return np.full(len(other), -1, np.int64)
        found = self._located.get(other)
        if found is None:
            self._check_form(other)
            found = self._locate(other)
            found.setflags(write=False)
            self._located[other] = found
        return found

    def merge(self, other: "Vocabulary") -> "Vocabulary":
        """Return the features of both: among the sparse and among the dense, these come first."""
        if self.is_blank or other.is_blank:
            return other if self.is_blank else self
        self._check_form(other)
        return self._merge(other)

    def with_kinds_of(self, other: "Vocabulary") -> Self:
        """Return the vocabulary whose keys also take the kinds of value that they do in `other`."""
        return self

    @abstractmethod
    def features_of(self, keys: Iterable[object]) -> NDArray[np.intp]:
        """Return, sorted, the features under these top-level keys or columns."""

    @abstractmethod
    def to_state(self) -> State:
        """Return plain arrays and builtins. Saved models hold them, so the layout is fixed."""

    @staticmethod
    @public("skcrf.features")
    def from_state(state: object) -> "Vocabulary":
        """Check what `to_state` returned, and rebuild the vocabulary."""
        state = state if isinstance(state, Mapping) else {}
        kinds = {form: kind for kind in Vocabulary.__subclasses__() for form in kind.saved_forms}
        form = state.get("form")
        if not one_of(*kinds).accepts(form):
            raise damaged("form", f"must be one of {sorted(kinds)}, found {form!r}")
        return kinds[str(form)]._from_state(state)

    @classmethod
    @abstractmethod
    def _from_state(cls, state: Mapping[str, object]) -> "Vocabulary": ...

    def __reduce__(self) -> tuple[object, ...]:
        return Vocabulary.from_state, (self.to_state(),)

    @cached_property
    def _located(self) -> "WeakKeyDictionary[Vocabulary, NDArray[np.int64]]":
        """The answers of `locate`, since the parts of one batch often come one after another."""
        return WeakKeyDictionary()

    def _check_form(self, other: "Vocabulary") -> None:
        if (other.form, other.width) != (self.form, self.width):
            error = ValueError if other.form == self.form else TypeError
            raise error(
                f"X holds {other._input()}, but training had {self._input()}. "
                "Pass it as in training."
            )

    def _input(self) -> str:
        return self.form if self.width is None else f"{self.form} of width {self.width}"

    @abstractmethod
    def _names(self, indices: Ints) -> list[str]: ...

    @abstractmethod
    def _locate(self, other: Self) -> NDArray[np.int64]: ...

    @abstractmethod
    def _merge(self, other: Self) -> "Vocabulary": ...


class PositionalVocabulary(Vocabulary):
    """Columns of arrays or sparse matrices: `sparse_columns`, or if None, all of them, dense.

    In the notes of a batch, the dense column ``j`` is the node ``1 + j``.
    """

    form = "arrays"
    saved_forms = ("dense", "sparse")
    is_by_name = True  # Columns have no names that could spell anything.
    width: int

    def __init__(
        self, width: int, sparse_columns: Ints | None = None, readings: Readings = NO_READINGS
    ) -> None:
        self.width = width
        self.is_dense = sparse_columns is None
        self._sparse_columns = np.array([] if self.is_dense else sparse_columns, np.int64)
        self._sparse_columns.setflags(write=False)
        self.n_sparse = len(self._sparse_columns)
        self.n_dense = width if self.is_dense else 0
        self.n_nodes = 1 + self.n_dense
        self.readings = readings
        tally = readings.tallies.get(ALL_COLUMNS)
        self.column_means = tally.mean if tally else None

    @property
    def columns(self) -> NDArray[np.int64]:
        return np.arange(self.width, dtype=np.int64) if self.is_dense else self._sparse_columns

    def features_at(self, columns: Ints) -> NDArray[np.int64]:
        """Return the feature of each column, or -1."""
        if self.is_dense:
            return columns.astype(np.int64)
        if len(columns) > self.width:  # It is less work to search for every column once.
            return self.features_at(np.arange(self.width))[columns]
        known, features = self._sorted_columns
        at = known.searchsorted(columns)
        return np.where(known[at] == columns, features[at], -1)

    @cached_property
    def _sorted_columns(self) -> tuple[Ints, Ints]:
        # A search needs no array as long as the width, which hashed input makes huge. The width
        # itself goes last, so that every search ends within the array.
        columns = np.append(self.columns, self.width)
        order = columns.argsort()
        return columns[order], order

    def features_of(self, keys: Iterable[object]) -> NDArray[np.intp]:
        keys = list(keys)
        for key in keys:
            if not (is_integer(key) and 0 <= key < self.width):
                raise ValueError(f"X has no column {key!r}: use numbers below {self.width}.")
        return np.flatnonzero(np.isin(self.columns, np.array(keys)))

    def to_state(self) -> State:
        if self.is_dense:
            return {"form": "dense", "width": self.width, **self.readings.to_state()}
        return {"form": "sparse", "width": self.width, "columns": self.columns}

    @classmethod
    def _from_state(cls, state: Mapping[str, object]) -> Vocabulary:
        width = state.get("width")
        if type(width) is not int or not 0 <= width < 2**63:
            raise damaged("width", f"must be a number of columns, found {width!r}")
        if state["form"] == "dense":
            readings = Readings.from_state(state)
            if any(len(tally.mean) != width for tally in readings.tallies.values()):
                raise damaged("reading_widths", "must be the number of columns")
            return cls(width, readings=readings)
        columns = checked_array(state, "columns", np.int64, (None,), low=0, high=width)
        if not np.diff(np.sort(columns)).all():
            raise damaged("columns", "holds a column twice")
        return cls(width, columns)

    def _names(self, indices: Ints) -> list[str]:
        return [f"x{column}" for column in self.columns[indices].tolist()]

    def by_name(self, sparse_features: Ints) -> tuple[Vocabulary, Ints]:
        if self.is_dense:
            return self, self.columns
        kept = sparse_features[self.columns[sparse_features].argsort()]
        return PositionalVocabulary(self.width, self.columns[kept]), kept

    def _locate(self, other: Self) -> NDArray[np.int64]:
        return self.features_at(other.columns)

    def _merge(self, other: Self) -> Vocabulary:
        if self.readings.tallies and other.readings.tallies:
            return PositionalVocabulary(self.width, readings=self.readings + other.readings)
        new = other.columns[self.locate(other) < 0]
        return PositionalVocabulary(self.width, np.append(self.columns, new)) if len(new) else self


@dataclass(eq=False, repr=False)
class KeyedVocabulary(Vocabulary):
    """The features of input that has keys.

    A sparse feature is a node of `tree`. A key that holds vectors has a block of dense features.
    """

    form = "dicts, lists of strings or DataFrames"
    saved_forms = ("keyed",)

    tree: Tree
    sparse_nodes: Ints  # the node of each sparse feature
    vector_widths: dict[int, int]  # by node, in the order of the dense blocks
    header: Header | None = None
    readings: Readings = NO_READINGS
    is_by_name: bool = False

    def __post_init__(self) -> None:
        self.sparse_nodes = self.sparse_nodes.astype(np.int32, copy=False)
        self.vector_nodes = np.fromiter(self.vector_widths, np.int32)
        self.n_nodes = len(self.tree)
        self.n_sparse = len(self.sparse_nodes)
        self.n_dense = sum(self.vector_widths.values())
        self.is_blank = self.n_nodes == 1 and not self.tree.kinds[0]
        self._widths = np.fromiter(self.vector_widths.values(), np.int32)
        self._matched: WeakKeyDictionary[Vocabulary, NDArray[np.int32]] = WeakKeyDictionary()

    @cached_property
    def table(self) -> NameTable:
        """The hash table in which the kernels look features up. It has the nodes of `tree`."""
        # Names go in by their order, so rare ones push frequent ones out of their slots. Spare
        # slots make that seldom, and a small table can afford them.
        table = NameTable(min(4 * self.n_nodes, self.n_nodes + 2**16))
        table.add_tree(self.tree, self.sparse_nodes)
        return table

    @cached_property
    def frame_columns(self) -> list[str]:
        """The columns that a DataFrame must have."""
        return self.tree.texts(np.flatnonzero(self.tree.kinds & COLUMN))

    def requiring_columns(self) -> Self:
        """Return the vocabulary for which a DataFrame must have a column for each top-level key."""
        kinds = self.tree.kinds.copy()
        kinds[1:][self.tree.parents[1:] == 0] |= COLUMN
        return replace(self, tree=replace(self.tree, kinds=kinds))

    @cached_property
    def dense_columns(self) -> dict[int, slice]:
        """The columns in the dense part of each node that holds vectors."""
        bounds = offsets_of(self._widths).tolist()
        return dict(zip(self.vector_widths, map(slice, bounds, bounds[1:]), strict=False))

    @cached_property
    def feature_at(self) -> NDArray[np.int32]:
        """The sparse feature of each node, or -1. The spare last entry serves the node -1."""
        features = np.full(len(self.tree) + 1, -1, np.int32)
        features[self.sparse_nodes] = np.arange(self.n_sparse, dtype=np.int32)
        return features

    @cached_property
    def means(self) -> dict[int, Floats]:
        """The training mean of each reading that has features, by its node."""
        means = {}
        for path, mean in self.readings.means().items():
            node = 0
            for key in path:
                node = self.table.find_key(node, key)  # Under -1 there is only -1.
            # A key that has lost its features to `by_name` has a width of 0.
            width = self.vector_widths.get(node, int(self.feature_at[node] >= 0))
            if len(mean) == width:
                means[node] = mean
        return means

    @cached_property
    def is_reading(self) -> Mask:
        """Whether each node is a key that has a mean."""
        is_reading = np.zeros(len(self.tree), bool)
        is_reading[list(self.means)] = True
        return is_reading

    @cached_property
    def is_scalar_reading(self) -> Mask:
        """Whether each sparse feature is a number that has a mean."""
        return (self.is_reading & (self.tree.kinds & VECTOR == 0))[self.sparse_nodes]

    def features_in(self, tree: Tree) -> NDArray[np.int32]:
        """Return the sparse feature here of each node of another tree, or -1."""
        return self.feature_at.take(self.table.find_tree(tree))

    def takes_strings(self, keys: tuple[str, ...]) -> bool:
        """Return whether tokens may be dicts that hold strings under these keys."""
        return int(self.tree.kinds[0]) & KINDS != STRING and self._number_keys.isdisjoint(keys)

    @cached_property
    def _number_keys(self) -> set[str]:
        """The top-level keys that have held only numbers."""
        is_number = (self.tree.kinds & KINDS == NUMBER) & (self.tree.parents == 0)
        return set(self.tree.texts(np.flatnonzero(is_number)))

    def merge(self, other: Vocabulary) -> Vocabulary:
        merged = super().merge(other)
        if not (isinstance(merged, KeyedVocabulary) and isinstance(other, KeyedVocabulary)):
            return merged
        # Even a blank vocabulary counts here, since its tokens may have lacked a reading.
        readings = self.readings + other.readings
        return merged if readings is merged.readings else replace(merged, readings=readings)

    def with_kinds_of(self, other: Vocabulary) -> Self:
        if not isinstance(other, KeyedVocabulary):
            return self
        kinds = self.tree.kinds | other._kinds_for(self)
        return replace(self, tree=replace(self.tree, kinds=kinds))

    def _kinds_for(self, other: "KeyedVocabulary") -> NDArray[np.uint8]:
        """Return the kinds of value that each node of `other` has held here."""
        found = self.nodes_of(other)
        return np.where(found >= 0, self.tree.kinds[found] & KINDS, 0)

    @cached_property
    def nodes(self) -> NDArray[np.int32]:
        """The node of every feature."""
        return np.append(self.sparse_nodes, np.repeat(self.vector_nodes, self._widths))

    def features_of(self, keys: Iterable[object]) -> NDArray[np.intp]:
        nodes = []
        for key in keys:
            node = self.table.find_key(0, column_key(key))
            if node < 0 or not self.tree.kinds[node]:
                raise ValueError(f"X has no key or column {key!r} with a value other than zero.")
            nodes.append(node)
        return np.flatnonzero(np.isin(self.tree.top_keys(self.nodes), nodes))

    def to_state(self) -> State:
        return {
            "form": "keyed",
            "by_name": self.is_by_name,
            **self.tree.to_state(),
            "sparse_nodes": self.sparse_nodes,
            "vector_nodes": self.vector_nodes,
            "vector_widths": self._widths,
            **({} if self.header is None else {"header": list(self.header)}),
            **self.readings.to_state(),
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, object]) -> Vocabulary:
        tree = Tree.from_state(state)
        sparse_nodes = checked_array(
            state, "sparse_nodes", np.int32, (None,), low=1, high=len(tree)
        )
        vector_nodes = checked_array(state, "vector_nodes", np.int32, (None,))
        widths = checked_array(state, "vector_widths", np.int32, vector_nodes.shape, low=1)
        if not np.array_equal(np.sort(vector_nodes), np.flatnonzero(tree.kinds & VECTOR)):
            raise damaged("vector_nodes", "must be the keys that hold vectors")
        is_by_name = state.get("by_name", False)
        if type(is_by_name) is not bool:
            raise damaged("by_name", "must be True or False")
        vocabulary = cls(
            tree,
            sparse_nodes,
            dict(zip(vector_nodes.tolist(), widths.tolist(), strict=True)),
            Header.from_state(state),
            Readings.from_state(state),
            is_by_name,
        )
        if np.count_nonzero(vocabulary.feature_at >= 0) < len(sparse_nodes):
            raise damaged("sparse_nodes", "holds a node twice")
        # Building the table takes a third of the time to open a model, and words never need it.
        if not has_rising_names(tree) and vocabulary.table.n_nodes != len(tree):
            raise damaged("text", "holds a name twice")
        return vocabulary

    def by_name(self, sparse_features: Ints) -> tuple[Vocabulary, Ints]:
        kept = np.append(sparse_features, np.arange(self.n_sparse, len(self)))
        # The columns of a table stay in its order, which says nothing of its rows.
        tree, index = self.tree.pruned(self.nodes[kept], self.header.keys if self.header else ())
        nodes = index[self.nodes[kept]]
        n_sparse = len(sparse_features)
        # No two sparse features share a node, so putting each at its node sorts them.
        at_node = np.full(len(tree), -1)
        at_node[nodes[:n_sparse]] = np.arange(n_sparse)
        sparse_order = at_node[at_node >= 0]
        # The features of one vector share a node, and must keep their order.
        dense_order = nodes[n_sparse:].argsort(kind="stable")
        widths = dict(sorted((int(index[node]), n) for node, n in self.vector_widths.items()))
        vocabulary = KeyedVocabulary(
            tree, nodes[sparse_order], widths, self.header, self.readings, is_by_name=True
        )
        vocabulary._matched[self] = index  # So a batch moves over to it without a hash table.
        return vocabulary, kept[np.append(sparse_order, n_sparse + dense_order)]

    def nodes_of(self, other: "KeyedVocabulary") -> NDArray[np.int32]:
        """Return the node here of each node of `other`, or -1 where it is absent."""
        found = self._matched.get(other)
        if found is None:
            found = self._matched[other] = self.table.find_tree(other.tree)
        return found

    def _locate(self, other: Self) -> NDArray[np.int64]:
        found = self.nodes_of(other)
        trained = self._kinds_for(other)
        untrained = other.tree.kinds & KINDS & ~trained
        for node in np.flatnonzero(is_conflict(np.arange(len(found)), untrained, trained)).tolist():
            conflict = kind_conflict(other.tree.path(node), untrained[node], trained[node])
            raise TypeError(f"In X, {conflict}")
        self._check_widths(other, found)
        features = [self.feature_at[found[other.sparse_nodes]]]
        for node, width in other.vector_widths.items():
            block = self.dense_columns.get(found[node])
            if block is None:
                features.append(np.full(width, -1))
            else:
                features.append(self.n_sparse + np.arange(block.start, block.stop))
        return np.concatenate(features, dtype=np.int64)

    def _merge(self, other: Self) -> Vocabulary:
        table = NameTable(self.n_nodes)
        table.add_tree(self.tree, self.sparse_nodes)
        found = table.add_tree(other.tree, other.sparse_nodes)
        self._check_widths(other, found)
        widths = {int(found[node]): width for node, width in other.vector_widths.items()}
        header = self.header or other.header
        return KeyedVocabulary(*table.to_tree(), self.vector_widths | widths, header)

    def _check_widths(self, other: "KeyedVocabulary", found: Ints) -> None:
        for node, width in other.vector_widths.items():
            trained = self.vector_widths.get(found[node], width)
            if trained != width:
                raise ValueError(
                    f"In X, the key {':'.join(other.tree.path(node))!r} holds vectors of width "
                    f"{width}, but of width {trained} in training. Pass it as in training."
                )

    def _names(self, indices: Ints) -> list[str]:
        plain_names = self._spell(indices, {})
        return list(map(self._escaped_names.get, indices.tolist(), plain_names))

    @cached_property
    def _escaped_names(self) -> dict[int, str]:
        """The names of the features whose plain names would clash. Escaped names never do."""
        names = self._spell(np.arange(len(self)), {})
        escaped: dict[int, str] = {}
        # An escaped name may clash with a plain one, which is then escaped in its turn.
        while len(set(names)) < len(names):
            counts = Counter(names)
            clashing = [index for index, name in enumerate(names) if counts[name] > 1]
            spelled = self._spell(np.array(clashing), _ESCAPES)
            for index, name in zip(clashing, spelled, strict=True):
                names[index] = escaped[index] = name
        return escaped

    def _spell(self, indices: Ints, escapes: Mapping[int, str]) -> list[str]:
        """Return names such as ``w=Paris``, ``next:n`` and ``emb[3]``, with escapes in the keys."""
        tree = self.tree
        nodes = self.nodes[indices]
        parents = tree.parents[nodes].tolist()
        paths = {
            parent: ":".join(key.translate(escapes) for key in tree.path(parent))
            for parent in set(parents)
        }
        are_values = (tree.kinds[nodes] == VALUE).tolist()
        names = []
        for index, parent, text, is_value in zip(
            indices.tolist(), parents, tree.texts(nodes), are_values, strict=True
        ):
            if is_value:
                names.append(f"{paths[parent]}={text}")
                continue
            name = (f"{paths[parent]}:" if parent else "") + text.translate(escapes)
            if index >= self.n_sparse:
                first = self.n_sparse + self.dense_columns[self.nodes[index]].start
                name += f"[{index - first}]"
            names.append(name)
        return names
