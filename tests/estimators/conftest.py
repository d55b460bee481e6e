import pytest
from sklearn.base import clone

from skcrf import CRFClassifier, CRFClassifierCV, HMMClassifier, MEMMClassifier
from tests.estimators.helpers import EQUAL, UNEQUAL, make_dicts

# A sequence labeller listed here gets the tests of input, behaviour, saving and scikit-learn.
BASIC = [CRFClassifier(), HMMClassifier(), MEMMClassifier()]
ESTIMATORS = [*BASIC, CRFClassifierCV(c2s=(1.0,), cv=2)]


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def estimator(request):
    return clone(request.param)


@pytest.fixture(params=BASIC, ids=lambda estimator: type(estimator).__name__)
def basic_estimator(request):
    """For slow tests, of what cross-validation leaves to the estimator that it tunes."""
    return clone(request.param)


@pytest.fixture
def fitted(estimator):
    return clone(estimator).fit(*make_dicts())


@pytest.fixture(params=[UNEQUAL, EQUAL], ids=["unequal", "equal"])
def data(request):
    """X and y. NumPy makes equal lengths 2-D and fails on unequal ones, so both need testing."""
    return make_dicts(lengths=request.param)
