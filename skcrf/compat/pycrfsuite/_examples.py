"""The sequences that a trainer has been given."""

from collections.abc import Iterable
from copy import deepcopy
from operator import index
from threading import Lock

from skcrf._data.labels import Labels, read_labels
from skcrf.compat.pycrfsuite._tagger import Items, as_text, check_lengths
from skcrf.features._vectorizing import AttributeVocabulary, SequenceBatch
from skcrf.features._vectorizing._attributes import Flattener
from skcrf.features._vectorizing._name_table import NameTable
from skcrf.features._vectorizing.attributes import flatten


class Examples:
    """Sequences, each flattened as it comes, so that the caller may change or free its own."""

    def __init__(self) -> None:
        self._table = NameTable()
        self._flattener = Flattener(self._table, learning=True, keeps_zeros=True)
        self._lock = Lock()  # Threads may append to one trainer.
        self._y: list[list[str]] = []
        self.groups: list[int] = []

    def append(self, xseq: Items, yseq: Iterable[str | bytes], group: int) -> None:
        """Add a sequence. One that is refused leaves the others as they were."""
        group = index(group)
        labels = list(map(as_text, yseq))
        for label in labels:
            if not isinstance(label, str):
                raise TypeError(
                    f"y[{len(self._y)}] has the label {label!r:.80}. Convert it to str."
                )
        flattener = self._flattener
        with self._lock:
            number = len(self._y)
            start = flattener.n_tokens
            try:
                flatten(xseq, number, flattener)
                check_lengths(flattener.n_tokens - start, len(labels), f"X[{number}]")
            except BaseException:
                flattener.rows.truncate(start)
                flattener.zeros.truncate(start)
                flattener.n_tokens = start
                raise
            self._y.append(labels)
            self.groups.append(group)

    def read(self) -> tuple[SequenceBatch, SequenceBatch, Labels]:
        """Return the attributes with a value, those given with 0, and the labels."""
        with self._lock:
            labels = read_labels(self._y)
            vocabulary = AttributeVocabulary.of_table(self._table)
            # The flattener's rows cannot grow while an array points into them.
            batch, zeros = (
                vocabulary.batch(labels.offsets, *deepcopy(rows.arrays()))
                for rows in (self._flattener.rows, self._flattener.zeros)
            )
        return batch, zeros, labels
