"""Which options suit which kind of model."""

import re
from argparse import Namespace
from itertools import chain

from skcrf._models.chain.decisions import THRESHOLD
from skcrf._utils.checks import COMMON_RULES, Rule, check
from skcrf._utils.files import SPELLING
from skcrf.cli._input import is_export
from skcrf.cli._messages import as_flags

# The kinds of model, as errors name them. A model of tokens is of the kind that its FILE is.
TEXTS = "raw texts and annotation files"
COLUMNS = "tokens in columns"
RECORDS = "tokens in records of JSON"
ATTRIBUTES = "CRFsuite's attribute files"

# For each kind of model, those of the options that not every kind takes.
_OPTIONS = {
    TEXTS: (
        *("offsets", "unknown", "pattern", "blanks", "overlaps", "calibrate"),
        *("known", "tool", "threshold", "confidence"),
    ),
    COLUMNS: ("separator", "label", "columns", "conlleval", "confidence", "runs"),
    RECORDS: ("label", "columns", "label_names", "confidence", "runs"),
    ATTRIBUTES: ("confidence", "runs"),
}
_RULES = {**COMMON_RULES, "threshold": THRESHOLD}


def _is_refused(format: object, kind: str) -> bool:
    """Whether a format is given that a model of this kind cannot read."""
    is_of_texts = format in ("annotations", "text")
    return bool(format) and (kind == ATTRIBUTES or is_of_texts != (kind == TEXTS))


def settle_kind(options: Namespace, kind: str) -> None:
    """Check the options for a trained model. From now on, no error advises a format it refuses."""

    def spell(**advised: object) -> str:
        if _is_refused(advised.get("format"), kind):
            return f"another model, since this one reads {kind}"
        return as_flags(**advised)

    SPELLING.set(spell)
    check_options(options, kind)


def check_options(options: Namespace, kind: str) -> None:
    """Refuse a value out of range, and what a model of this kind would otherwise ignore."""
    if options.format == "text" and options.command != "tag":
        raise ValueError("--format text is for skcrf tag: raw texts have no labels.")
    if _is_refused(options.format, kind):
        raise ValueError(
            f"--format {options.format} is not for a model of {kind}. Leave it out, or use a model "
            "that was trained on such a file."
        )
    if is_export(options) and kind != TEXTS:
        raise ValueError(
            f"The model reads {kind}, but {options.file} is named like an annotation file. Train "
            "a model on annotation files. A model of tokens takes --format records for lists of "
            "tokens, or --format conll for columns."
        )
    for name, value in vars(options).items():
        # An option that was left out is None, or False if it is a flag. But 0 is a value.
        if value is None or value is False:
            continue
        flag = "--" + name.replace("_", "-")
        if name in _RULES:
            accepts, description = _RULES[name]
            description = re.sub("^None(?:,| or) ", "", description)  # No one can type None here.
            check(flag, value, Rule(accepts, description))
        if name in chain(*_OPTIONS.values()) and name not in _OPTIONS[kind]:
            raise ValueError(f"{flag} is not for a model of {kind}. Leave it out.")
