"""Which options suit which kind of model."""

import re
from argparse import Namespace
from itertools import chain

from skcrf._models.chain.decisions import THRESHOLD
from skcrf._utils.checks import COMMON_RULES, Rule, check
from skcrf.cli._input import is_export

# The kinds of model, as errors name them.
TEXTS = "raw texts and annotation files"
COLUMNS = "tokens in columns"
RECORDS = "tokens in records of JSON"
ATTRIBUTES = "CRFsuite's attribute files"

# For each kind of model, those of the options and the formats that not every kind takes.
_OPTIONS = {
    TEXTS: (
        *("format annotations", "format text", "offsets", "unknown"),
        *("pattern", "blanks", "overlaps", "calibrate", "known", "tool", "threshold", "confidence"),
    ),
    COLUMNS: (
        *("format conll", "format conllu", "format tagged", "separator"),
        *("label", "columns", "conlleval", "confidence", "runs"),
    ),
    RECORDS: ("format records", "label", "columns", "label_names", "confidence", "runs"),
    ATTRIBUTES: ("confidence", "runs"),
}
_RULES = {**COMMON_RULES, "threshold": THRESHOLD}


def check_options(options: Namespace, kind: str) -> None:
    """Refuse a value out of range, and what a model of this kind would otherwise ignore."""
    # An option that was left out is None, or False if it is a flag. But 0 is a value.
    given = {k: v for k, v in vars(options).items() if v is not None and v is not False}
    for name, value in given.items():
        if name in _RULES:
            accepts, description = _RULES[name]
            description = re.sub("^None(?:,| or) ", "", description)  # No one can type None here.
            check(f"--{name.replace('_', '-')}", value, Rule(accepts, description))
    if options.format == "text" and options.command != "tag":
        raise ValueError("--format text is for skcrf tag: raw texts have no labels.")
    for name in chain(*_OPTIONS.values()):
        if name in (*given, f"format {options.format}") and name not in _OPTIONS[kind]:
            flag = name.replace("_", "-")
            raise ValueError(f"--{flag} is not for a model of {kind}. Leave it out.")
    if is_export(options) and kind != TEXTS:
        advice = (
            ", or pass --format records for lists of tokens, or --format conll for columns"
            if kind == COLUMNS
            else ""
        )
        raise ValueError(
            f"The model reads {kind}, but {options.file} is named like an annotation file. Train "
            f"a model on annotation files{advice}."
        )
