"""A text, and a list of spans under one key, as doccano, spaCy and scripts write them."""

from collections.abc import Iterator
from itertools import compress

from skcrf._utils.files import spell
from skcrf.datasets._readers.documents import Document, Record, Records, Report, spans_of, text_of
from skcrf.datasets._readers.label_studio import has_regions

_SPAN_KEYS = ("entities", "label", "labels", "spans", "annotations", "ents")


def own_keys(record: Record) -> set[str]:
    """Return the keys that show that doccano wrote the record, if it has them."""
    keys = {"id", "Comments"}
    return keys if keys <= record.keys() and {"label", "entities"} & span_keys(record) else set()


def span_keys(record: Record) -> set[str]:
    """Return the keys that may hold its spans. Strings would be categories of the whole text."""
    return {
        key
        for key, items in record.items()
        if key in _SPAN_KEYS
        and isinstance(items, list)
        and set(map(type, items)) != {str}
        and not has_regions(items)
    }


def read(records: Records, report: Report) -> Iterator[Document]:
    for place, record in records:
        with report.at(place):
            keys = sorted(_chosen_keys(record))
            lists = [spans_of(record[key], place) for key in keys]
            spans, *others = list(filter(None, lists)) or lists
            # Several keys may hold spans if they agree in start, stop and type.
            if any({span[:2] for span in own} != {span[:2] for span in spans} for own in others):
                filled = list(compress(keys, lists))
                raise ValueError(
                    f"the keys {filled} hold different spans. Keep only the one to be read."
                )
            # Some versions have the text under "data".
            text = text_of(record, "data" if "data" in record and "text" not in record else "text")
            count = "code-points" if keys == ["ents"] else ""  # Only spaCy has that key.
            yield Document(place, text, spans, known_count=count)


def _chosen_keys(record: Record) -> set[str]:
    """Return the keys of the spans, without the lists that doccano hands back as imported."""
    keys = span_keys(record)
    if not keys and record.keys() >= {"content", "annotation"}:
        raise ValueError(
            "this is Dataturks' JSON, which is not read. Write each record as "
            '{"text": content, "label": [[start, end + 1, label], ...]}.'
        )
    if not keys:
        raise ValueError(
            f"found no list of spans among the keys {[*record]!r:.200}. doccano has them under "
            "'label' or 'entities', Prodigy under 'spans', spaCy under 'ents', and Label Studio "
            f"under 'annotations'. For lists of tokens and of tags, use {spell(format='records')}."
        )
    if "id" not in record or ("answer" in record and "Comments" not in record):
        return keys  # A script may have written this, so nothing tells which list was imported.
    # Projects with relations or with intents have "entities", and all others "label". Versions
    # that write no "Comments" used any of three names.
    if record.keys() & {"relations", "cats"} and "entities" in keys:
        return {"entities"}
    written = {"label"} if "Comments" in record else {"entities", "label", "labels"}
    return keys & written or keys
