"""From bytes to text, in the encodings that shells and editors write."""

from __future__ import annotations

import codecs
from pathlib import Path
from typing import BinaryIO

from ..errors import BadInput

MAX_BYTES = 512 * 1024**2
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_file(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _too_large(str(path))
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None


def read_stream(stream: BinaryIO, name: str) -> str:
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise _too_large(name)
    return decode(data, name)


def decode(data: bytes, name: str) -> str:
    if data.startswith(b"\x1f\x8b"):
        raise BadInput(f"{name}:1: this is a gzip file; unpack it first")
    encoding = _encoding(data)
    try:
        # A file that was cut off may end within a character, which is then left out.
        text = codecs.getincrementaldecoder(encoding)().decode(data, final=False)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}:{line}: this is not {encoding.upper()} text; save it as UTF-8") from None
    return tidy(text)


def tidy(text: str) -> str:
    """Unix line ends, and no byte-order marks: files that were joined have one at each seam."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if len(data) >= 4 and data[0] and data[2] and not data[1] and not data[3]:
        return "utf-16-le"
    if len(data) >= 4 and data[1] and data[3] and not data[0] and not data[2]:
        return "utf-16-be"
    return "utf-8"


def _too_large(name: str) -> BadInput:
    return BadInput(f"{name}: is larger than the limit of {MAX_BYTES // 1024**2} MiB")
