"""Records with a list of tokens and a list of tags, as the data sets of Hugging Face have them."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from skcrf._data.labels import ANY
from skcrf._data.ragged import is_ordered
from skcrf._utils.checks import is_number
from skcrf._utils.collector import collector_paused
from skcrf._utils.files import Source, Text, read_text, spell
from skcrf._utils.typing import Label
from skcrf.datasets._readers import listed, zipped
from skcrf.datasets._readers.documents import Record, Report
from skcrf.datasets._readers.json_objects import read_objects

Cells = list[object]
LabelNames = Iterable[Label] | Mapping[int, Label] | Mapping[str, Label] | None
Key = TypeVar("Key", bound=Hashable)

TOKENS = "tokens"
TAGS = "ner_tags"
_UNLABELLED = -100  # the tag that PyTorch's losses pass over
_NUMBER = re.compile(r"(-?\d{1,18})(?:\.0)?")  # An integer may have become a string or a float.


@collector_paused()
def read_records(
    path: Source,
    *,
    label: str | None = TAGS,
    columns: Sequence[str] = (TOKENS,),
    label_names: LabelNames = None,
    encoding: str = "utf-8",
) -> tuple[list[Cells], list[Cells] | None]:
    """Read JSON or JSON Lines with a sequence in each record, as Hugging Face's data sets have it.

    Parameters
    ----------
    path : path or binary file
        It may end in ``.gz``.
    label : str or None, default="ner_tags"
        The key of the list of tags. None if the file has no labels.
    columns : list of str, default=("tokens",)
        The keys of the lists that make the token, the word first. Numbers become strings.
    label_names : list of str, or dict, default=None
        The name of each integer tag, as in ``dataset.features["ner_tags"].feature.names`` or a
        model's ``id2label``. Integer tags need it: pass ``range(n_labels)`` to keep them as they
        are. The tag -100 becomes `skcrf.ANY`.
    encoding : str, default="utf-8"

    Returns
    -------
    X, y
        As in `read_conll`, with a sequence for each record.
    """
    text = read_text(path, encoding)
    return parse_records(text, listed(columns, "columns"), label, label_names)[1:]


def parse_records(
    text: Text, columns: list[str], label: str | None, label_names: LabelNames
) -> tuple[list[tuple[int, str, Record]], list[Cells], list[Cells] | None]:
    """Return the records as `read_objects` gives them, their tokens and their labels."""
    report = Report()
    objects = list(read_objects(text, report))
    return objects, *sequences_of(objects, columns, label, label_names, report)


def _tag_reader(label_names: LabelNames) -> Callable[[object], object]:
    """Return the function that turns a tag of a data set into a label."""
    given = [] if label_names is None else label_names
    if is_ordered(given):
        names = dict(enumerate(given))
    elif isinstance(given, Mapping) and all(re.fullmatch(r"-?\d+", str(tag)) for tag in given):
        names = {int(tag): name for tag, name in given.items()}  # In JSON, the keys are strings.
    else:
        raise TypeError(
            "label_names must be a list of names, or a dict from numbers to names as id2label is, "
            f"found {given!r:.80}."
        )

    @lru_cache(None, typed=True)  # Unlike 1, True is no tag.
    def label_of(tag: object) -> object:
        if isinstance(tag, str) and tag in names.values():
            return tag
        if number := _NUMBER.fullmatch(str(tag)):
            if int(number[1]) in (*names, _UNLABELLED):
                return names.get(int(number[1]), ANY)
        elif not (isinstance(tag, str) and tag.strip()):
            raise ValueError(
                f"found the tag {tag!r:.80}. Each is a name or an integer, and -100 if unknown."
            )
        elif not names:
            return tag
        raise ValueError(
            f"the tag {tag!r:.80} has no name among the {len(names)} given. Name all tags in the "
            f"order of their numbers, as in {spell(label_names=['O', 'B-PER', 'I-PER'])}."
        )

    return label_of


def sequences_of(
    records: Iterable[tuple[int, str, Mapping[Key, object]]],
    columns: list[Key],
    label: Key | None,
    label_names: LabelNames,
    report: Report,
    convert: Callable[[object], object] = str,
) -> tuple[list[Cells], list[Cells] | None]:
    """Return the tokens and the labels of the records, which come after their line and place.

    By default the parts of a token are converted to strings, as `TokenFeaturizer` needs them.
    """
    if label in columns:
        raise ValueError(f"The columns hold the label {label!r}, which gives the answer away.")
    X: list[Cells] = []
    y = []
    label_of = _tag_reader(label_names)
    for _, place, record in records:
        with report.at(place):
            lists = {key: _list_of(record, key) for key in [*columns, label] if key is not None}
            lengths = {key: len(items) for key, items in lists.items()}
            if len(set(lengths.values())) > 1:
                raise ValueError(
                    f"the lists have the lengths {lengths}. Give each an item for every token."
                )
            X.append(zipped([list(map(convert, lists[key])) for key in columns]))
            if label is not None:
                y.append(list(map(label_of, lists[label])))
    report.finish()
    return X, None if label is None else y


def _list_of(record: Mapping[Key, object], key: Key) -> Cells:
    if key not in record:
        raise ValueError(
            f"found no {key!r} among the keys {[*record]!r:.200}. For texts with spans, use "
            f"{spell(format='annotations')}. Else name the label and the columns that every record "
            "has."
        )
    value = record[key]
    items = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(items, list | tuple):
        raise ValueError(f"{key!r} is {value!r:.80}. Make it a list with an item for each token.")
    for position, item in enumerate(items):
        if not (isinstance(item, str) or is_number(item)):
            raise ValueError(
                f"item {position} of {key!r} is {item!r:.80}. Give each sequence a record, with a "
                "string or a number for each token. For an export whose tokens are objects, as "
                f"Prodigy's are, use {spell(format='annotations')}."
            )
    return list(items)
