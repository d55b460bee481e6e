import gc
from contextlib import suppress
from io import BytesIO

import pytest

from skcrf.datasets import read_conll


@pytest.mark.parametrize("is_enabled", [True, False])
@pytest.mark.parametrize("content", [b"Oslo B-LOC\n", b"\xff"], ids=["read", "refused"])
def test_a_reader_pauses_the_collector_and_leaves_it_as_it_was(is_enabled, content):
    while_reading = []

    class Watched(BytesIO):
        def read1(self, size):
            while_reading.append(gc.isenabled())
            return super().read1(size)

    if not is_enabled:
        gc.disable()
    try:
        with suppress(ValueError):
            read_conll(Watched(content))
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
    assert set(while_reading) == {False}
