"""A CRF's model file. Pickles of sklearn-crfsuite name this module and its class."""

import os
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import cast

from skcrf._utils.exports import public
from skcrf._utils.typing import State
from skcrf.compat.pycrfsuite import Tagger
from skcrf.compat.pycrfsuite._dumpparser import ParsedDump

_CONTENT_KEY = "__FILE_RESOURCE_DATA__"  # Its state has the layout of sklearn-crfsuite's.


@public("skcrf.compat.sklearn_crfsuite")
class FileResource:
    """A model file that is held in memory. Unless its `content` is given, it is read at first use.

    A temporary file is made only for a caller who asks for the `name` of a model that has none.
    """

    def __init__(
        self,
        filename: str | None = None,
        keep_tempfiles: bool = False,
        content: bytes | None = None,
    ) -> None:
        self._filename = filename
        self._content = content
        self.keep_tempfiles = keep_tempfiles

    @property
    def auto(self) -> bool:
        """Whether the file is a temporary one, which goes by itself."""
        return not self._filename

    @property
    def content(self) -> bytes | None:
        if self._content is None and self._filename and os.path.exists(self._filename):
            self._content = Path(self._filename).read_bytes()
        return self._content

    @cached_property
    def name(self) -> str | None:
        if self._filename or self._content is None:
            return self._filename
        with tempfile.NamedTemporaryFile(suffix=".crfsuite", delete=False) as file:
            file.write(self._content)
        if not self.keep_tempfiles:
            weakref.finalize(self, Path(file.name).unlink, missing_ok=True)
        return file.name

    @cached_property
    def tagger(self) -> Tagger:
        return Tagger()._load(cast(bytes, self.content), self._filename or "The pickled model")

    @cached_property
    def info(self) -> ParsedDump:
        return self.tagger.info()

    def __getstate__(self) -> State:
        # A pickle that has the model does not depend on a file, which may change or vanish.
        name = None if self.content else self._filename
        return {"name": name, "keep_tempfiles": self.keep_tempfiles, _CONTENT_KEY: self.content}

    def __setstate__(self, state: State) -> None:
        self._filename = cast(str | None, state["name"])
        self._content = cast(bytes | None, state.get(_CONTENT_KEY))
        self.keep_tempfiles = bool(state.get("keep_tempfiles"))
