"""CRFsuite's attribute files, which are what the commands give to a model from CRFsuite."""

from skcrf._models.chain.prediction import LatticeModel
from skcrf._utils.files import Text
from skcrf.cli._model import TokenTagger
from skcrf.cli._token_file import TokenFile
from skcrf.datasets._readers.crfsuite import parse_crfsuite


def read_attributes(text: Text, model: TokenTagger) -> TokenFile:
    """Return the tokens of the file, or of its next part."""
    X, y = parse_crfsuite(text)
    numbers = [number for number, line in enumerate(text.lines, start=1) if line.strip()]
    chain = model.pipeline.labeller
    assert isinstance(chain, LatticeModel)
    if X and not text.n_before and not len(chain.encode(X).indices):
        raise text.error(
            numbers[0],
            "the model knows none of the attributes from here on. It comes from CRFsuite, so each "
            "line must have a label and then attributes as in training, with tabs between them.",
        )
    return TokenFile(text, numbers, X, y)
