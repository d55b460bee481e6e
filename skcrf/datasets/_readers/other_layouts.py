"""Files that would pass for CoNLL's columns, but that no choice of columns reads right.

Each is refused with the reader to use, or the conversion to make.
"""

import re

from skcrf._utils.files import Text, spell
from skcrf.datasets._readers import Corpus
from skcrf.datasets._readers.columns import Column, is_sentence

# A cell in CSV's quotes that needed them, since it holds a quotation mark or a separator.
_QUOTED_BY_CSV = re.compile(r'"(?=.*[",;].)(?:[^"]|"")*+"')
# The ids of a sentence. Ranges (3-4) and empty nodes (8.1) may stand among them.
_CONLLU_IDS = re.compile(r"(?:\d+[-.]\d+ )*+1(?: \d+(?:[-.]\d+)?)*+")
_SAMPLE_SIZE = 400  # the rows that show whether cells are sentences


def refuse_other_lines(text: Text) -> None:
    """Refuse tagged text and CSV tables, whose lines are not to be cut at blanks."""
    head = text.head()
    if not head:
        return
    start = f"{text.name} starts with {head[0]!r:.100}"
    items = " ".join(head).split()
    for separator in "|/":
        if len(items) > len(head) and all(separator in item[1:-1] for item in items):
            raise ValueError(
                f"{start}, so it has a sentence on each line. "
                f"Use {spell(format='tagged')} with {spell(separator=separator)}."
            )
    # A CSV table has every cell in quotes, or else a separator in every line and a blank in few.
    is_unspaced = 2 * sum(len(line.split()) == 1 for line in head) > len(head) > 1
    for separator in ",;\t":
        is_bare = is_unspaced and all(separator in line for line in head)
        is_quoted = all(line[0] == line[-1] == '"' and f'"{separator}"' in line for line in head)
        if head[0].strip(separator) and (is_bare or is_quoted):
            raise ValueError(
                f"{start}, so it is a CSV table. If a column identifies the sentences, read it "
                f"with pandas.read_csv(path, sep={separator!r}, keep_default_na=False), with "
                "header=None if it has no header, and skcrf.datasets.from_frame. If blank lines "
                "end them, save it with tabs and without quoting."
            )
    # Real text has quotation marks that stand alone. A spreadsheet leaves none of those.
    quoted = [
        cell for line in text.lines if '"' in line for cell in line.split("\t") if '"' in cell
    ]
    if quoted and all(map(_QUOTED_BY_CSV.fullmatch, quoted)):
        raise ValueError(
            f"{text.name} has cells such as {quoted[0]!r:.100}, so it is quoted as CSV is. Save it "
            "without quoting. If the marks are part of the words, name the columns, as in "
            f"{spell(columns=[0])}."
        )


def refuse_other_tables(corpus: Corpus, table: list[Column]) -> None:
    """Refuse CoNLL-U, and tables that lack blank lines, a row for each token, or labels."""
    first = table[0]
    if (corpus.width == 10 and has_conllu_ids(corpus)) or "global.columns" in corpus.text.lines[0]:
        raise corpus.first_row_error(f"which is CoNLL-U. Use {spell(format='conllu')}.")
    if len(first.sentences) == 1 and corpus.width > 2 and first.holds_ids:
        separator = "\t" if corpus.separator == "\t" else r"\s+"
        raise corpus.first_row_error(
            "and column 0 holds sentence ids, with no blank line between sentences. Read it with "
            f"pandas.read_csv(path, sep={separator!r}, header={0 if corpus.header else None}, "
            "quoting=3, keep_default_na=False) and skcrf.datasets.from_frame."
        )
    words, labels = (column[:_SAMPLE_SIZE] for column in corpus.columns[-2:])
    if 2 * sum(map(is_sentence, words, labels)) > len(words):
        raise corpus.first_row_error(
            "which is a whole sentence. Convert the file to a token and its label on each line, "
            "with a blank line after each sentence."
        )
    if (
        corpus.width == 2
        and first.holds_row_numbers
        and table[1].n_values > max(first.n_values, 10)
    ):
        raise corpus.first_row_error(
            "with a row number and a word, but no label. "
            f"Use {spell(label=None)} with {spell(columns=[1])}."
        )


def has_conllu_ids(corpus: Corpus) -> bool:
    """Whether the first column numbers each sentence's words from 1."""
    return all(_CONLLU_IDS.fullmatch(" ".join(ids)) for ids in corpus.column(0))
