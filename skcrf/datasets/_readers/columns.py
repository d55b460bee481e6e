"""What a column of a corpus evidently holds, judged by its cells alone."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, groupby, pairwise

from skcrf._data.tags import parse_tag
from skcrf.datasets._readers import Corpus

# The names that headers give to the column of the words, and to that of the labels.
WORD_NAME = re.compile(r"#?(?:word|token|form|text)s?", re.IGNORECASE)
LABEL_NAME = re.compile(r".*(?:tag|label)s?|[ux]?pos|ner?|chunk|entity|class|bio|iob2?", re.I)

# A number may be written as in "3-4", "2.1", "1.0", "s0_t7" or "(0,5)". The last part counts.
_NUMBER = re.compile(r"\D{0,9}(?:\d{1,18}\D{1,9})??(\d{1,18})(?:\.0?|\))?")
_CAPITALS = re.compile(r"[A-Z][^a-z]+")
_PHRASES = {"NP", "VP", "PP", "ADJP", "ADVP"}
_MOST = 0.9  # This share leaves room for a stray label, a header or a multiword range.
_SAMPLE_SIZE = 1000  # the most sentences by which a column is judged
_MANY = 20  # Fewer rows than this may show a pattern by chance.


def type_of(cell: str) -> str | None:
    """Return the type of a span tag, which is "" for O, or None if the cell is no span tag."""
    tag = parse_tag(cell)
    return None if tag is None else str(tag.type)


def is_sentence(words: str, labels: str) -> bool:
    """Whether two cells hold several words, and as many labels."""
    return len(words.split()) == len(labels.split()) > 2


class Column:
    """The cells of one column, by sentence. Of many sentences, evenly spaced ones are taken."""

    def __init__(self, sentences: Sequence[Sequence[object]], name: str = "") -> None:
        step = len(sentences) // _SAMPLE_SIZE + 1
        self.sentences = [list(map(str, cells)) for cells in sentences[::step]]
        self.name = name  # in the header, if there is one
        self.counts = Counter(chain(*self.sentences))
        self.size = self.counts.total()
        self.n_values = len(self.counts)
        self.n_in_spans = self.size - self.counts["O"]
        self.is_vocabulary = self.n_values > max(100, self.size / 20)  # It is as varied as words.

    def share(self, is_counted: Callable[[str], object]) -> float:
        return sum(n for cell, n in self.counts.items() if is_counted(cell)) / max(self.size, 1)

    @cached_property
    def types(self) -> set[str]:
        """The types of the spans that its tags mark."""
        return set(filter(None, map(type_of, self.counts)))

    @cached_property
    def holds_tags(self) -> bool:
        """Whether it holds span tags. A few bare letters such as B and E may also be words."""
        return self.share(parse_tag) >= _MOST and bool(
            "O" in self.counts or self.types or self.size >= _MANY
        )

    @property
    def holds_phrases(self) -> bool:
        """Whether it holds the tags of syntactic chunks, which are often features of entities."""
        return bool(self.types & _PHRASES)

    @cached_property
    def holds_numbers(self) -> bool:
        return self.share(_NUMBER.fullmatch) >= _MOST

    @cached_property
    def _steps(self) -> list[int]:
        """The differences between neighbours in a sentence, if the column holds numbers."""
        sentences = self.sentences if self.holds_numbers else []
        numbers = (filter(None, map(_NUMBER.fullmatch, cells)) for cells in sentences)
        return [int(b[1]) - int(a[1]) for matches in numbers for a, b in pairwise(matches)]

    @cached_property
    def holds_row_numbers(self) -> bool:
        return self._steps.count(1) > 0.8 * len(self._steps)

    @cached_property
    def holds_offsets(self) -> bool:
        rises = sum(step > 0 for step in self._steps) > _MOST * len(self._steps)
        return self.size >= _MANY and rises and not self.holds_row_numbers

    @cached_property
    def holds_ids(self) -> bool:
        """Whether the column names the sentence or the document, not the token."""
        if len(self.sentences) == 1:  # Without blank lines, each id has one run of rows.
            n_runs = len(list(groupby(self.sentences[0])))
            return 2 < n_runs == self.n_values <= self.size - _MANY
        is_long = self.size - len(self.sentences) >= _MANY
        return is_long and all(len(set(cells)) == 1 for cells in self.sentences)

    def non_words(self) -> str:
        """Return what it holds if that is evidently not words, as an error names it, or else ""."""
        if self.holds_row_numbers:
            return "row numbers"
        if self.holds_offsets or self.holds_ids:
            return "ids or offsets"
        return "tags" if self.holds_tags else ""

    def may_be_words(self) -> bool:
        return self.n_values > 1 and not self.non_words()

    def is_named_word(self) -> bool:
        return bool(WORD_NAME.fullmatch(self.name)) and self.may_be_words()

    def admits(self, cell: str) -> bool:
        """Whether a cell has the form of the others, if they are tags, row numbers or all ``_``."""
        if cell in self.counts:
            return True
        if self.holds_tags:
            return bool(parse_tag(cell))
        if self.size > 1 and (self.holds_row_numbers or set(self.counts) == {"_"}):
            return cell.isdecimal()
        return True

    def gives_away(self, label: "Column") -> bool:
        """Whether this column is another layer, spelling or copy of the label."""
        if self.holds_tags and self.types & label.types:
            return True
        pairs = Counter(zip(chain(*self.sentences), chain(*label.sentences), strict=True))
        if label.holds_tags and self.size >= _MANY and not self.holds_phrases:
            if self.holds_numbers:  # Each tag may have a number of its own.
                return self.n_values > 2 and len(pairs) == label.n_values
            has_same_spans = all((a == "O") == (b == "O") for a, b in pairs)
            if has_same_spans and 0 < label.n_in_spans < self.size:
                return True
        # Two columns agree often by chance if both mostly have one value.
        by_chance = max(*self.counts.values(), *label.counts.values())
        is_copy = sum(pairs[cell, cell] for cell in label.counts) > max(0.8 * self.size, by_chance)
        # Labels as varied as words, such as corrected spellings, may well equal a feature.
        return is_copy and not label.is_vocabulary

    def is_label_of(self, other: "Column") -> bool:
        """Whether this column evidently labels the other, rather than the reverse."""
        if other.holds_tags:
            return False
        if self.holds_tags:
            return other.n_values >= max(self.n_values, 2)
        if other.is_vocabulary and other.n_values > 5 * self.n_values:
            return True
        # Parts of speech are a few names in capitals, beside many more words that are not.
        has_fewer = self.size >= _MANY and other.n_values > 1.5 * self.n_values
        return has_fewer and self.share(_CAPITALS.fullmatch) > 0.5 > other.share(str.isupper)


def columns_of(corpus: Corpus) -> list[Column]:
    # A header of another width cannot say which column is which.
    header = corpus.header.split("\t")
    names = header if len(header) == corpus.width else [""] * corpus.width
    return [Column(corpus.column(i), name) for i, name in enumerate(names)]
