"""Records with lists of tokens and of tags, as the data sets of Hugging Face have them."""

from argparse import Namespace
from typing import cast

from skcrf._utils.files import Text
from skcrf.cli._input import JSON_ENDINGS, is_named_as
from skcrf.cli._token_file import FileLayout, Labels, TokenFile, Tokens, check_some_tokens
from skcrf.datasets._readers.records import TAGS, TOKENS, parse_records


def record_layout(options: Namespace, trained: FileLayout) -> FileLayout | None:
    """Return the keys to read if FILE holds records. Options override those that were `trained`."""
    is_json = is_named_as(options, JSON_ENDINGS) or options.file == "-"
    is_expected = trained.is_of_records or options.label_names
    if is_json and is_expected and not (options.format or options.separator):
        options.format = "records"
    if options.format != "records":
        return None
    default = trained if trained.is_of_records else FileLayout(TAGS)
    label = default.label if options.label is None else options.label
    keys = FileLayout(label, options.columns or default.columns).names(TOKENS)
    return FileLayout(str(label), keys, len(keys))


def read_records(text: Text, layout: FileLayout, options: Namespace) -> TokenFile:
    objects, X, y = parse_records(
        text, layout.names(TOKENS), str(layout.label), options.label_names
    )
    numbers = [line for (line, _, _), x in zip(objects, X, strict=True) for _ in x]
    check_some_tokens(text, numbers)
    return TokenFile(text, numbers, cast(Tokens, X), cast(Labels, y), layout)
