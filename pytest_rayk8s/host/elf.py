"""What the head of a Linux program says about where it can run."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02"
_ARCHITECTURES = {62: "amd64", 183: "arm64"}
#: The type of the program header that names a dynamic loader.
_LOADER = struct.pack("<I", 3)
_HEAD_SIZE = 64 * 1024


class Elf(NamedTuple):
    #: As Go names it; empty for any other processor.
    architecture: str
    needs_libraries: bool


def describe(program: Path) -> Elf | None:
    """None unless it is a 64-bit Linux program."""
    with program.open("rb") as file:
        head = file.read(_HEAD_SIZE)
    if not head.startswith(_MAGIC) or len(head) < 64:
        return None
    (machine,) = struct.unpack_from("<H", head, 18)
    (first_header,) = struct.unpack_from("<Q", head, 32)
    header_size, header_count = struct.unpack_from("<HH", head, 54)
    starts = [first_header + index * header_size for index in range(header_count)]
    return Elf(_ARCHITECTURES.get(machine, ""), any(head[at : at + 4] == _LOADER for at in starts))
