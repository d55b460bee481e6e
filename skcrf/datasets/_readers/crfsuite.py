"""The attribute files on which CRFsuite's command line trains."""

import math
import re
from functools import lru_cache

from skcrf._utils.collector import collector_paused
from skcrf._utils.exports import public
from skcrf._utils.files import BLANKS, Source, Text, read_text, spell

# A field is a name, which runs to the first colon that is not escaped, and perhaps a value.
_FIELD = re.compile(r"((?:\\[:\\]|[^:])*+)(?::(.*))?", re.DOTALL)
_ESCAPE = re.compile(r"\\([:\\])")
_NUMBER = re.compile(r" *[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)? *", re.ASCII)


@public("skcrf.datasets")
@collector_paused()
def read_crfsuite(
    path: Source, *, encoding: str = "utf-8"
) -> tuple[list[list[dict[str, float]]], list[list[str]]]:
    r"""Read a file in the format of ``crfsuite learn`` and ``crfsuite tag``.

    A line has a token's label and then its attributes, with tabs between them, and a blank line
    ends a sequence. An attribute is ``name`` or ``name:value``. In a name or a label, ``\:``
    stands for a colon and ``\\`` for a backslash.

    Parameters
    ----------
    path : str, path or binary file
        A name that ends in ``.gz`` is decompressed.
    encoding : str, default="utf-8"

    Returns
    -------
    X : list of n_sequences lists of dicts
        ``{name: value}`` for each token. The value is 1 by default, and repeats add up.
    y : list of n_sequences label lists

    Examples
    --------
    >>> from io import BytesIO
    >>> read_crfsuite(BytesIO(b"O\tw=at\nTIME\tw=9\\:30\tdigits:3\n"))
    ([[{'w=at': 1.0}, {'w=9:30': 1.0, 'digits': 3.0}]], [['O', 'TIME']])
    """
    return parse_crfsuite(read_text(path, encoding))


def parse_crfsuite(text: Text) -> tuple[list[list[dict[str, float]]], list[list[str]]]:
    text.refuse_other_formats("Else give each token a line, with its label first.")
    X: list[list[dict[str, float]]] = [[]]
    y: list[list[str]] = [[]]
    for number, line in enumerate(text.lines, start=1):
        stripped = line.rstrip(BLANKS)
        if not stripped.strip():
            X.append([])
            y.append([])
            continue
        if stripped != line and stripped.endswith(("=", "\\:")) and line[len(stripped)] == " ":
            stripped += " "  # In "w= " the space is the word, and no trailing blank.
        fields = stripped.split("\t")
        first = fields.pop(0)
        has_marks = ":" in line or "\\" in line  # Without them, each field is a name as it stands.
        token: dict[str, float] = {}
        try:
            y[-1].append(_label(first, not fields))
            for field in fields:
                if field in token or (has_marks and (":" in field or "\\" in field)):
                    name, value = _attribute(field)
                    token[name] = token.get(name, 0.0) + value
                elif field:
                    token[field] = 1.0
        except ValueError as error:
            raise text.error(number, str(error)) from None
        X[-1].append(token)
    return list(filter(None, X)), list(filter(None, y))


@lru_cache(maxsize=4096)
def _label(field: str, is_alone: bool) -> str:
    label, rest = _split(field.strip(" "))
    if label == "@weight":
        raise ValueError(
            f"{field!r} weighs a sequence, which X and y cannot hold. Remove these lines, and give "
            "the weights to fit as sample_weight."
        )
    if is_alone and re.search(r"\S[ ,;]+\S", field):  # It is more than a label.
        raise ValueError(
            f"{field!r:.100} has no attribute. Put a tab before each one. For a word and its label "
            f"on each line, use {spell(format='conll')}."
        )
    if rest is not None:
        raise ValueError(f"the label {field!r:.100} has a colon. Write it as \\:.")
    if not label:
        raise ValueError("the label is missing. Put one before the first tab, even to tag.")
    return label


@lru_cache(maxsize=4096)
def _attribute(field: str) -> tuple[str, float]:
    """Return the name and the value in a field."""
    name, value = _split(field)
    if value and not (_NUMBER.fullmatch(value) and math.isfinite(float(value))):
        raise ValueError(
            f"in {field!r:.100}, the value {value!r:.100} is not a finite number. If the colon "
            "is part of the name, write it as \\:."
        )
    return name, float(value or 1)


def _split(field: str) -> tuple[str, str | None]:
    """Return the name in a field, and what follows its first bare colon, if it has one."""
    name, value = _FIELD.findall(field)[0]
    return _ESCAPE.sub(r"\1", name), (None if name == field else value)
