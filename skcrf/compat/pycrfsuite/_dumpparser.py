"""What a model file holds, as dicts and as text."""

from collections.abc import Iterator

from skcrf._models.chain.model import ChainModel
from skcrf._models.crfsuite import layout
from skcrf._models.weights import SparseRows
from skcrf._utils.typing import Label

_COUNTS = "magic", "size", "type", "version", "num_features", "num_labels", "num_attrs"
_OFFSETS = "off_features", "off_labels", "off_attrs", "off_labelrefs", "off_attrrefs"


class ParsedDump:
    """The result of `Tagger.info`, which describes the fields."""

    def __init__(self, header: bytes, model: ChainModel) -> None:
        def numbered(names: list[Label]) -> dict[Label, str]:
            return {name: str(index) for index, name in enumerate(names)}

        def named(matrix: SparseRows, names: list[Label]) -> dict[tuple[Label, Label], float]:
            cells = zip(matrix.rows, model.names(matrix.indices), matrix.data.tolist(), strict=True)
            return {(names[row], label): round(weight, 6) for row, label, weight in cells}

        fields = layout.HEADER.unpack(header)
        self.header = dict(zip(_COUNTS, map(str, fields), strict=False))
        self.header.update(magic=layout.MAGIC.decode(), type=layout.KIND.decode())
        self.header.update(zip(_OFFSETS, map("0x{:X}".format, fields[len(_COUNTS) :]), strict=True))
        attributes: list[Label] = [*model.vocabulary.names()]
        self.labels = numbered(model.classes)
        self.attributes = numbered(attributes)
        self.transitions = named(SparseRows.of_array(model.transitions), model.classes)
        self.state_features = named(model.states, attributes)

    def sections(self) -> Iterator[str]:
        """Yield the parts of the text that ``crfsuite dump`` prints."""

        def section(title: str, lines: Iterator[str]) -> str:
            return f"{title} = {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n\n"

        yield section("FILEHEADER", (f"{key}: {value}" for key, value in self.header.items()))
        for title, names in ("LABELS", self.labels), ("ATTRIBUTES", self.attributes):
            yield section(title, (f"{index:>5}: {name}" for name, index in names.items()))
        for title, kind, weights in (
            ("TRANSITIONS", layout.TRANSITION, self.transitions),
            ("STATE_FEATURES", layout.STATE, self.state_features),
        ):
            yield section(title, (f"({kind}) {a} --> {b}: {w:f}" for (a, b), w in weights.items()))
