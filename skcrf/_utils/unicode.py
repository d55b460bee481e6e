"""Unicode's normal forms, in a time that grows only with the length of the text."""

import re
from typing import Literal
from unicodedata import combining, normalize

_LONGEST_UNSORTED = 256  # characters, up to which sorting marks by insertion is quick


def normalized(form: Literal["NFC", "NFD"], text: str) -> str:
    """Return what `unicodedata.normalize` does.

    That function puts each run of combining marks in order by insertion, which takes quadratic
    time unless they are in order already. So long runs are sorted first.
    """
    if len(text) > _LONGEST_UNSORTED and not text.isascii():
        forms = {ord(character): normalize("NFD", character) for character in set(text)}
        if marks := "".join(set(filter(combining, "".join(forms.values())))):
            long_run = f"[{marks}]{{{_LONGEST_UNSORTED},}}"
            text = re.sub(long_run, _in_order, text.translate(forms))
    return normalize(form, text)


def _in_order(marks: re.Match[str]) -> str:
    return "".join(sorted(marks[0], key=combining))
