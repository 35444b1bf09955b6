"""From bytes to text, in the encodings that shells and editors write."""

from __future__ import annotations

import codecs
import json
from pathlib import Path
from typing import BinaryIO

from ..errors import BadInput

MAX_BYTES = 512 * 1024**2
_CHUNK = 1024**2


def read_file(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None


def read_stream(stream: BinaryIO, name: str) -> str:
    # One read of up to the limit would set aside that much memory, however small the file.
    data = bytearray()
    while chunk := stream.read(_CHUNK):
        data += chunk
        if len(data) > MAX_BYTES:
            raise BadInput(f"{name}: is larger than the limit of {MAX_BYTES // 1024**2} MiB")
    return decode(data, name)


def decode(data: bytes | bytearray, name: str) -> str:
    try:
        # An incremental decoder leaves out the half character that a file which was cut off may end in.
        text = codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(
            f"{name}:{line}: this is not {error.encoding.upper()} text; "
            "save it as UTF-8, or unpack it if it is a gzip or zip file"
        ) from None
    return tidy(text)


def tidy(text: str) -> str:
    """Unix line ends, and no byte-order marks: files that were joined have one at each seam."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n")
