"""The bytes of a model file: a signature, one zlib stream, and the CRC-32 of both.

It is no zip file, because importing `zipfile` would take a fifth of the tagger's time to start.
"""

import os
import zlib
from collections.abc import Iterator

SIGNATURE = b"\x89skcrf\r\n"  # A transfer in text mode changes these bytes, and so is noticed.
CRFSUITE_SIGNATURE = b"lCRF"
_PICKLE_STARTS = b"\x80", b"ccopy_re"
# zlib, gzip, bz2, xz, lzma and lz4, with any of which joblib may have compressed a pickle.
_COMPRESSED_STARTS = b"\x78", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"]\0\0", b"\x04\x22\x4d\x18"
# A model shrinks to about a quarter, but a crafted stream could grow a thousandfold. So a payload
# may have only this many times the bytes of its stream, and an allowance for small files.
_LARGEST_RATIO = 32
_ALLOWANCE = 2**20
_PIECE = 2**14  # bytes of the stream that are unpacked at a time


class NotAModelError(ValueError):
    """A file starts neither as ours do nor as CRFsuite's do."""

    def __init__(self, message: str, is_pickle: bool = False) -> None:
        super().__init__(message)
        self.is_pickle = is_pickle


def path_name(path: str | os.PathLike[str]) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a Path, found {path!r:.80}.")
    return os.fspath(path)


def read_file(name: str) -> bytes:
    """Return the content of a file of ours or of CRFsuite's. Any other is refused by its start."""
    # A larger buffer would hold some of the rest, and all the rest would be copied to join it.
    with open(name, "rb", buffering=len(SIGNATURE)) as file:
        start = file.read(len(SIGNATURE))
        if start.startswith((SIGNATURE, CRFSUITE_SIGNATURE)):
            return start + file.read()
    # `save` does not take every model that can be pickled, so we do not advise converting it.
    advice = "Loading a pickle runs code. If you trust it, use the model from joblib.load(path)."
    if start.startswith(_PICKLE_STARTS):
        raise NotAModelError(f"{name} looks like a pickle. {advice}", is_pickle=True)
    if start.startswith(_COMPRESSED_STARTS):
        raise NotAModelError(
            f"{name} looks compressed. If it holds a model file of skcrf or CRFsuite, decompress "
            f"it first. If joblib wrote it, it is a pickle. {advice}",
            is_pickle=True,
        )
    found = f"it starts with {start!r}" if start else "it is empty"
    raise NotAModelError(f"{name} is not a model of skcrf or CRFsuite, or is damaged: {found}.")


def compress(payload: bytes) -> bytes:
    """Return the content of the file for a payload."""
    stream = zlib.compress(payload)
    if len(payload) > _largest_payload(stream):
        # `decompress` would refuse it. Huffman codes alone never shrink it more than eightfold.
        compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
        stream = compressor.compress(payload) + compressor.flush()
    return SIGNATURE + stream + _checksum(stream)


def decompress(content: bytes) -> Iterator[bytes]:
    """Undo `compress` piece by piece, and never give more than a file of this size may contain.

    Fresh memory for the whole payload would take a fifth of the time to open a model.
    """
    stream = memoryview(content)[len(SIGNATURE) : -4]
    if _checksum(stream) != content[-4:]:
        raise ValueError("It is damaged or cut short, for its checksum is wrong. Copy it again.")
    room = _largest_payload(stream)
    # Without its header and trailer, zlib does not work out a second checksum of its own.
    stream = stream[2:-4]
    decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
    for start in range(0, len(stream), _PIECE):
        try:
            piece = decompressor.decompress(stream[start : start + _PIECE], room + 1)
        except zlib.error as error:
            raise ValueError(f"Its compressed data are damaged ({error}).") from None
        room -= len(piece)
        if room < 0:
            raise ValueError(
                f"It unpacks to over {_LARGEST_RATIO} times its size, as no model does."
            )
        if decompressor.unused_data:
            break
        yield piece
    if not decompressor.eof or decompressor.unused_data:
        raise ValueError("Its compressed data do not end where the file does.")


def _largest_payload(stream: bytes | memoryview) -> int:
    return _ALLOWANCE + _LARGEST_RATIO * len(stream)


def _checksum(stream: bytes | memoryview) -> bytes:
    return zlib.crc32(stream, zlib.crc32(SIGNATURE)).to_bytes(4, "little")
