"""Tagging with a CRFsuite model, one sequence at a time."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from skcrf._models.chain.model import ChainModel
from skcrf._models.crfsuite import layout
from skcrf._models.crfsuite.reading import read_model
from skcrf._utils.exports import public
from skcrf._utils.typing import Floats, Label, TokenSequence
from skcrf.compat.pycrfsuite._dumpparser import ParsedDump
from skcrf.features._vectorizing import SequenceBatch
from skcrf.features._vectorizing._attributes import Flattener
from skcrf.features._vectorizing.attributes import flatten

FileName: TypeAlias = str | bytes | os.PathLike[str]
Items: TypeAlias = "TokenSequence | ItemSequence"


def as_text(name: str | bytes) -> str:
    return name.decode(errors="surrogateescape") if isinstance(name, bytes) else name


@public("skcrf.compat.pycrfsuite")
class ItemSequence:
    """A sequence whose tokens are flattened to CRFsuite's attributes.

    Parameters
    ----------
    pyseq : list of length tokens
        A token is a list of names, or a dict. A dict's values are numbers, bools, strings, or
        further dicts, lists and sets, whose names are joined to the key with a colon. Any string
        may be bytes.
    """

    def __init__(self, pyseq: Items) -> None:
        flattener = Flattener(None, keeps_zeros=True)
        flatten(pyseq, 0, flattener)
        self._flat_tokens = flattener.dicts

    def items(self) -> list[dict[str, float]]:
        """Return ``{attribute: value}`` for each token. A repeated attribute has its sum."""
        return [{as_text(name): own[name] for name in own} for own in self._flat_tokens]

    def __len__(self) -> int:
        return len(self._flat_tokens)

    def __repr__(self) -> str:
        return f"<ItemSequence of size {len(self)}>"


@public("skcrf.compat.pycrfsuite")
class Tagger:
    """Label sequences with a CRFsuite model file.

    `set` and `tag` make a sequence the current one, which `marginal` and `probability` ask about.
    A sequence is an `ItemSequence`, or what one is made from. Threads may share ``tag(xseq)``.
    """

    _opened: ChainModel | None = None
    _current: SequenceBatch
    _marginals: Floats | None

    def open(self, name: FileName) -> Self:
        """Read a model file. Return the tagger, which closes at the end of a ``with`` block."""
        path = os.fsdecode(name)
        return self._load(Path(path).read_bytes(), path)

    def open_inmemory(self, value: bytes) -> Self:
        """Do the same with the content of a model file."""
        return self._load(bytes(value), "value")

    def _load(self, content: bytes, name: str) -> Self:
        # In this twin the labels have the order of the file.
        self._opened = read_model(content, name)._by_precedence
        self._header = content[: layout.HEADER.size]
        self.set([])
        return self

    def close(self) -> None:
        """Free the model."""
        self._opened = None
        vars(self).pop("_current", None)  # It holds the model's names.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _model(self) -> ChainModel:
        if self._opened is None:
            raise ValueError("The tagger has no model. Call open or open_inmemory first.")
        return self._opened

    def labels(self) -> list[Label]:
        """Return the model's labels, in the order in which its training met them."""
        return list(self._model.classes)

    def set(self, xseq: Items) -> None:
        """Make a sequence the current one."""
        self._read(xseq)

    def _read(self, xseq: Items) -> SequenceBatch:
        batch = self._model.vocabulary.read([xseq])  # type: ignore[attr-defined]
        self._current = batch
        self._marginals = None
        return batch

    def tag(self, xseq: "Items | None" = None) -> list[Label]:
        """Return the most probable labels of a sequence, by default the current one."""
        model = self._model
        return model.names(model.decode(self._current if xseq is None else self._read(xseq)))

    def marginal(self, y: str | bytes, pos: int) -> float:
        """Return the probability of the label `y` at a position of the current sequence."""
        column = self._index(y)
        if self._marginals is None:
            [self._marginals] = self._model.predict_proba(self._current)
        if not 0 <= pos < len(self._marginals):
            raise ValueError(f"pos is {pos}, but the sequence has {len(self._marginals)} tokens.")
        return self._marginals.item(pos, column)

    def probability(self, yseq: Iterable[str | bytes]) -> float:
        """Return the probability that the current sequence has just these labels."""
        model = self._model
        codes = np.fromiter(map(self._index, yseq), int)
        check_lengths(self._current.n_tokens, len(codes))
        itself = np.eye(len(model.classes), dtype=bool)
        return np.exp(model.log_likelihoods(self._current, itself, codes)).item()

    def _index(self, label: str | bytes) -> int:
        classes = self._model.classes
        try:
            return classes.index(as_text(label))
        except ValueError:
            raise RuntimeError(f"The model has no label {label!r}, only {classes}.") from None

    def info(self) -> ParsedDump:
        """Return what the model holds.

        Returns
        -------
        object
            ``transitions`` is ``{(label, next label): weight}`` and ``state_features`` is
            ``{(attribute, label): weight}``, both to six decimals. ``labels`` and ``attributes``
            give each name's index as a string, and ``header`` has the fields of the file's header.
        """
        model = self._model
        return ParsedDump(self._header, model)

    def dump(self, filename: FileName | None = None) -> None:
        """Write the model as text, to a file or else to standard output."""
        text = "".join(self.info().sections())
        if filename is None:
            print(text, end="")
        else:
            Path(os.fsdecode(filename)).write_bytes(text.encode(errors="surrogateescape"))


def check_lengths(n_tokens: int, n_labels: int, place: str = "The sequence") -> None:
    if n_tokens != n_labels:
        raise ValueError(
            f"{place} has {n_tokens} tokens but {n_labels} labels. Give one label per token."
        )
