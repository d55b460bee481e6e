"""Corpus readers, a writer of annotations, tag schemes and sample data."""

import sys
from typing import TYPE_CHECKING

from skcrf._data.spans import convert_tags, spans_to_tags, tags_to_spans
from skcrf._utils.exports import export_lazily
from skcrf.datasets._readers.annotations import read_annotations
from skcrf.datasets._readers.conll import read_conll
from skcrf.datasets._readers.conllu import read_conllu
from skcrf.datasets._readers.crfsuite import read_crfsuite
from skcrf.datasets._readers.frame import from_frame
from skcrf.datasets._readers.records import read_records
from skcrf.datasets._readers.tagged import read_tagged

if TYPE_CHECKING:
    from skcrf.datasets._fetch import fetch_ud_english_ewt
    from skcrf.datasets._generators import (
        make_address_texts,
        make_addresses,
        make_gestures,
        make_label_bias,
        make_shifted_images,
    )
    from skcrf.datasets._writing import write_annotations

__all__ = [
    "convert_tags",
    "fetch_ud_english_ewt",
    "from_frame",
    "make_address_texts",
    "make_addresses",
    "make_gestures",
    "make_label_bias",
    "make_shifted_images",
    "read_annotations",
    "read_conll",
    "read_conllu",
    "read_crfsuite",
    "read_records",
    "read_tagged",
    "spans_to_tags",
    "tags_to_spans",
    "write_annotations",
]

# What these import, scikit-learn above all, takes longer than most files take to read.
export_lazily(
    sys.modules[__name__],
    {name: "skcrf.datasets._generators" for name in __all__ if name.startswith("make_")}
    | {
        "fetch_ud_english_ewt": "skcrf.datasets._fetch",
        "write_annotations": "skcrf.datasets._writing",
    },
)
