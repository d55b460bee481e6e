"""Records with lists of tokens and of tags, as the data sets of Hugging Face have them."""

from argparse import Namespace
from typing import cast

from skcrf._utils.files import Text
from skcrf.cli._columns import FileLayout, TokenFile
from skcrf.cli._input import as_flags, holds_records
from skcrf.datasets._readers import Corpus, TextLabel, TextToken
from skcrf.datasets._readers.documents import Record, Report
from skcrf.datasets._readers.json_objects import read_objects
from skcrf.datasets._readers.records import TAGS, TOKENS, TagNames, sequences_of


class RecordReader:
    """Reads FILE as records. Options override the keys that a model was `trained` with."""

    def __init__(self, options: Namespace, trained: FileLayout) -> None:
        self._options = options
        self._was_trained_on_records = trained.is_of_records
        if not trained.is_of_records:
            trained = FileLayout(TAGS, [TOKENS])
        self.label = str(trained.label if options.label is None else options.label)
        self.columns = list(map(str, options.columns or trained.columns or []))

    def suits_file(self) -> bool:
        """Whether FILE holds records. If so, that becomes its format."""
        options = self._options
        is_expected = self._was_trained_on_records or bool(options.label_names)
        is_open = not options.format and options.separator is None
        if is_open and holds_records(options, self.columns[0], is_expected):
            options.format = "records"
        return options.format == "records"

    def read(self, text: Text) -> TokenFile:
        """Return the tokens and the labels of the file."""
        return self.read_part(text, self.label)[0]

    def read_part(
        self, text: Text, label: str | None, by_line: bool = False
    ) -> tuple[TokenFile, list[Record]]:
        """Return the tokens of a part of the file, and its records."""
        report = Report()
        objects = list(read_objects(text, report, by_line=by_line))
        names = TagNames(self._options.label_names, as_flags)
        X, y = sequences_of([own[1:] for own in objects], self.columns, label, names, report)
        # As a corpus, the file has only the line of each token.
        lines = [[(line, [""])] * len(x) for (line, _, _), x in zip(objects, X, strict=True)]
        width = len(self.columns)
        corpus = Corpus(text, lines, width if any(X) else 0, separator="")
        layout = FileLayout(label, self.columns, width)
        tokens = cast("list[list[TextToken]]", X)
        file = TokenFile(corpus, tokens, layout, cast("list[list[TextLabel]] | None", y))
        return file, [record for _, _, record in objects]
