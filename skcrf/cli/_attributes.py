"""CRFsuite's attribute files, which are what the commands give to a model from CRFsuite."""

from skcrf._models.chain.prediction import LatticeModel
from skcrf._utils.files import Text
from skcrf.cli._model import TokenTagger
from skcrf.cli._token_file import TokenFile
from skcrf.datasets._readers.crfsuite import parse_crfsuite

_EXPECTED = (
    "The model comes from CRFsuite, so each line must have a label and then attributes as in "
    "training, with tabs between them."
)


def read_attributes(text: Text, model: TokenTagger) -> TokenFile:
    """Return the tokens of the file, or of its next part."""
    try:
        X, y = parse_crfsuite(text)
    except ValueError as error:
        raise ValueError(f"{error} {_EXPECTED}") from None
    numbers = [number for number, line in enumerate(text.lines, start=1) if line.strip()]
    chain = model.pipeline.labeller
    assert isinstance(chain, LatticeModel)
    if X and not text.n_before and not len(chain.encode(X).indices):
        raise text.error(
            numbers[0], f"the model knows none of the attributes from here on. {_EXPECTED}"
        )
    return TokenFile(text, numbers, X, y)
