"""Reading and checking labels, and the weights of their sequences."""

from array import array
from collections.abc import Iterable, Set
from enum import Enum
from typing import NamedTuple, TypeAlias, TypeGuard, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from skcrf._data._label_codes import label_codes
from skcrf._data.ragged import is_ordered, iter_sequences, split, wrapping_advice
from skcrf._saving.state import damaged
from skcrf._utils.exports import public
from skcrf._utils.typing import Floats, Ints, Label, Mask

Item = TypeVar("Item")

MAX_LABELS = 4096


@public("skcrf")
class _Unknown(Enum):
    """An unknown label, in `y` or `known`: the token may have any."""

    ANY = "ANY"

    def __repr__(self) -> str:
        return "skcrf.ANY"

    __str__ = __repr__

    def __reduce_ex__(self, protocol: object) -> str:  # type: ignore[override]
        return "ANY"  # A pickle names it as users do.


ANY = _Unknown.ANY

# What an entry of y says of its token.
Annotation: TypeAlias = Label | frozenset[Label] | _Unknown


def is_label(value: object) -> TypeGuard[Label]:
    return kind_of(type(value)) is not None


def plain(label: Label) -> Label:
    """Return a label as a builtin, whatever subclass or NumPy type it is of."""
    if isinstance(label, str):
        return str.__str__(label)
    return bool(label) if isinstance(label, bool | np.bool_) else int(label)


def kind_of(label_type: type) -> type[Label] | None:
    """Return str, bool or int for these types and NumPy's, and None for any other."""
    if issubclass(label_type, str):
        return str
    if issubclass(label_type, bool | np.bool_):
        return bool
    return int if issubclass(label_type, int | np.integer) else None


def as_list(labels: Iterable[Item], name: str, advice: str) -> list[Item]:
    """Return a 1-D collection of labels, read by position, as a list."""
    if type(labels) is list:
        return labels
    if getattr(labels, "ndim", 1) > 1:
        advice += " If it is an image's mask, flatten it with ravel()."
    if getattr(labels, "ndim", 1) != 1 or not is_ordered(labels):
        raise TypeError(f"{name} must be a list of labels, found {labels!r:.80}. {advice}")
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def check_spellings(labels: Iterable[object]) -> None:
    """Refuse two labels that differ only in surrounding white space."""
    spellings: dict[str, str] = {}
    for label in labels:
        if not isinstance(label, str):
            continue
        first = spellings.setdefault(label.strip(), label)
        if first != label:
            raise ValueError(
                f"The labels {first!r} and {label!r} differ only in white space. Strip them."
            )


def class_array(classes: list[Label]) -> NDArray[np.generic]:
    """Return ``classes_``. Strings are objects, since NumPy's own drop a trailing NUL."""
    is_native = all(isinstance(label, int) and abs(label) < 2**63 for label in classes)
    return np.array(classes, dtype=None if is_native else object)


def members(value: Annotation) -> list[Label]:
    """Return the labels that an entry of y names."""
    if value is ANY:
        return []
    return sorted(value) if isinstance(value, frozenset) else [value]


class Labels(NamedTuple):
    """The labels of all tokens, as codes."""

    values: list[Annotation]  # the distinct entries of y: labels, frozensets of them, and ANY
    codes: Ints  # of shape (n_tokens,): each token's index into `values`
    offsets: Ints  # of shape (n_sequences + 1,)
    name: str  # what errors call the labels, such as "y"

    def classes(self) -> list[Label]:
        """Return, sorted, the labels that some token has or may have."""
        present = np.flatnonzero(np.bincount(self.codes))
        return sorted({label for code in present for label in members(self.values[code])})

    def training_classes(self) -> list[Label]:
        """Return the `classes`, of which training needs at least one."""
        classes = self.classes()
        if not classes:
            raise ValueError("Every label in y is skcrf.ANY, so there is nothing to learn from.")
        return classes

    @property
    def is_free(self) -> Mask:
        """Whether each value is ANY."""
        return np.array([value is ANY for value in self.values], dtype=bool)

    @property
    def is_exact(self) -> Mask:
        """Whether each value is a single label."""
        return np.array([len(members(value)) == 1 for value in self.values], dtype=bool)

    @property
    def is_set(self) -> Mask:
        """Whether each value is a set, which has several labels."""
        return np.array([isinstance(value, frozenset) for value in self.values], dtype=bool)

    def candidates(self, classes: list[Label]) -> Mask:
        """Return whether each value may stand for each class, of shape (n_values, n_classes)."""
        named = [label for value in self.values for label in members(value)]
        if named and type(named[0]) is not type(classes[0]):
            raise TypeError(
                f"{self.name} has labels such as {named[0]!r}, but the model has labels "
                f"such as {classes[0]!r}. Use labels of one type."
            )
        check_spellings([*classes, *named])
        column_of = {label: column for column, label in enumerate(classes)}
        candidates = np.zeros((len(self.values), len(classes)), dtype=bool)
        for code, value in enumerate(self.values):
            columns = [column_of[label] for label in members(value) if label in column_of]
            candidates[code, columns] = True
        candidates[self.is_free] = True
        return candidates

    def to_lists(self) -> list[list[Annotation]]:
        """Undo `read_labels`."""
        return split([self.values[code] for code in self.codes.tolist()], self.offsets)

    def spread(self, offsets: Ints) -> "Labels":
        """Give the one label of each sequence to all its tokens."""
        return self._replace(codes=self.codes.repeat(np.diff(offsets)), offsets=offsets)

    def check_lengths(self, offsets: Ints) -> None:
        """Refuse labels that do not line up with the sequences of X, which have these offsets."""
        if len(offsets) != len(self.offsets):
            raise ValueError(
                f"X has {len(offsets) - 1} sequences but {self.name} has {len(self.offsets) - 1}. "
                "Give one list of labels per sequence."
            )
        n_tokens = np.diff(offsets)
        n_labels = np.diff(self.offsets)
        differs = n_tokens != n_labels
        if differs.any():
            i = differs.argmax()
            raise ValueError(
                f"X[{i}] has {n_tokens[i]} tokens but {self.name}[{i}] has {n_labels[i]} labels. "
                "Give one label per token."
            )


class LabelReader:
    """Reads labels one sequence at a time, and keeps four bytes for each."""

    def __init__(self, name: str, most_labels: float = MAX_LABELS) -> None:
        self._name = name
        self._most_labels = most_labels
        self._advice = wrapping_advice(name)
        self._code_of: dict[object, int] = {}  # in the order of the codes
        self._types: set[type] = set()  # of the entries that were checked, other than sets
        self._first: Label | None = None  # All labels must have its type.
        self._named: set[Label] = set()  # those that stood alone or in a set
        self._codes = array("i")
        self._offsets = array("q", [0])

    def read(self, sequence: Iterable[object]) -> None:
        """Read the labels of the next sequence."""
        if type(sequence) is not list:
            sequence = as_list(sequence, self._place, self._advice)
        self._codes.frombytes(label_codes(sequence, self._code_of, self._types, self._code_at))
        self._offsets.append(len(self._codes))

    def read_one(self, label: object) -> None:
        """Read the one label of a whole sequence."""
        place = self._place
        if not is_label(label):
            raise TypeError(
                f"{place} is {label!r:.80}, but a sequence's label is a str, an int or a bool. "
                "For a label per token, use CRFClassifier."
            )
        self._codes.append(self._code(label, place))
        self._offsets.append(len(self._codes))

    @property
    def _place(self) -> str:
        """What errors call the sequence that is being read."""
        return f"{self._name}[{len(self._offsets) - 1}]"

    def _code_at(self, label: object, position: int) -> int:
        return self._code(label, f"{self._place}[{position}]")

    def _code(self, label: object, place: str) -> int:
        """Check an entry of y, and return its code, which is new if the entry is."""
        if isinstance(label, Set):
            if not label:
                raise ValueError(f"{place} is an empty set. For an unknown label, use skcrf.ANY.")
            several = frozenset(self._plain(one, f"a member of {place}") for one in label)
            value: Annotation = several if len(several) > 1 else min(several)
        else:
            value = ANY if label is ANY else self._plain(label, place)
            self._types.add(type(label))
        self._named.update(members(value))
        if len(self._named) > self._most_labels:
            raise ValueError(
                f"{self._name} has more than {self._most_labels:,} distinct labels, which is the "
                f"limit; {place} is {label!r:.80}. Were words passed in the place of their labels?"
            )
        return self._code_of.setdefault(value, len(self._code_of))

    def _plain(self, label: object, place: str) -> Label:
        if not is_label(label):
            raise TypeError(
                f"{place} is {label!r:.80}, but a label is a str, an int or a bool. Unless it is "
                "a prediction, use skcrf.ANY for an unknown label, and a set for one of several."
            )
        label = plain(label)
        if self._first is None:
            self._first = label
        if type(label) is not type(self._first):
            raise TypeError(
                f"{place} is {label!r:.80}, but the first label is {self._first!r:.80}. "
                "Use labels of one type."
            )
        return label

    def finish(self) -> Labels:
        """Return all that was read."""
        check_spellings(sorted(self._named))
        return Labels(
            cast(list[Annotation], list(self._code_of)),
            np.array(self._codes, np.int32),
            np.array(self._offsets, np.int64),
            self._name,
        )


def read_labels(
    y: Iterable[Iterable[object]],
    name: str = "y",
    offsets: Ints | None = None,
    most_labels: float = MAX_LABELS,
) -> Labels:
    """Read a list of label lists, which errors call `name`. `offsets` are those of X, if given."""
    reader = LabelReader(name, most_labels)
    for labels in iter_sequences(y, name):
        reader.read(labels)
    found = reader.finish()
    if offsets is not None:
        found.check_lengths(offsets)
    return found


def read_sequence_labels(y: Iterable[object], n_sequences: int) -> Labels:
    """Read one label for each sequence of X."""
    advice = "Give one label per sequence."
    labels = as_list(y, "y", advice)
    if len(labels) != n_sequences:
        raise ValueError(f"X has {n_sequences} sequences but y has {len(labels)} labels. {advice}")
    reader = LabelReader("y")
    for label in labels:
        reader.read_one(label)
    return reader.finish()


def read_weights(sample_weight: Iterable[object], lengths: list[int]) -> list[Floats]:
    """Return an array per sequence, of shape () or (length,)."""
    entries = list(iter_sequences(sample_weight, "sample_weight"))
    if len(entries) != len(lengths):
        raise ValueError(
            f"sample_weight has {len(entries)} entries but there are {len(lengths)} sequences. "
            "Give one entry per sequence, not one flat array over all tokens."
        )
    weights = []
    for index, (entry, length) in enumerate(zip(entries, lengths, strict=True)):
        name = f"sample_weight[{index}]"
        try:
            weight = np.asarray(entry)
            # Objects are converted one by one, but an array of strings is refused.
            weight = weight.astype(
                np.float64, casting="unsafe" if weight.dtype == object else "same_kind"
            )
        except (TypeError, ValueError):
            raise TypeError(
                f"{name} must be a number or a list of numbers, found {entry!r:.80}."
            ) from None
        if weight.shape not in [(), (length,)]:
            per_label = f", or one per label, of which it has {length}" if length > 1 else ""
            raise ValueError(
                f"{name} has the shape {weight.shape}, which does not fit its sequence. "
                f"Give one weight{per_label}."
            )
        if not np.all((weight >= 0) & (weight <= 1e30)):
            raise ValueError(
                f"{name} must be finite and not negative, up to 1e30, found {entry!r:.80}."
            )
        weights.append(weight)
    if not any(weight.any() for weight, length in zip(weights, lengths, strict=True) if length):
        raise ValueError("sample_weight is zero for every token, so nothing is left to count.")
    return weights


def per_token(weights: list[Floats], lengths: list[int]) -> Floats:
    """Spread the result of `read_weights` over the tokens."""
    return np.concatenate([np.broadcast_to(w, n) for w, n in zip(weights, lengths, strict=True)])


def checked_classes(classes: object) -> list[Label]:
    """Return the classes of a saved model, if they are sorted labels of one type."""
    if not isinstance(classes, list) or set(map(type, classes)) not in ({str}, {int}, {bool}):
        raise damaged("classes", "must be a list of labels of one type")
    if classes != sorted(set(classes)):
        raise damaged("classes", "must be sorted and distinct")
    return classes
