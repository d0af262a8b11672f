"""The names in object files and libraries, which Windows leaves it to us to read."""

from __future__ import annotations

import ctypes
import itertools
import struct
from collections.abc import Iterator

_SECTION, _SYMBOL = struct.Struct("<4xI16xQQI20x"), struct.Struct("<IBxH16x")
"""Of a 64-bit ELF file: a section's type, offset, size and link, and a symbol's name, binding and section."""
_SYMBOL_TABLE = 2


def global_symbols(image: bytes) -> Iterator[tuple[str, bool]]:
    """Those of an ELF object file, each with whether the file defines it."""
    start, count = struct.unpack_from("<Q12xH", image, 40)
    sections = list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))
    _, offset, size, link = next(section for section in sections if section[0] == _SYMBOL_TABLE)
    names = sections[link][1]
    for name, binding, section in _SYMBOL.iter_unpack(image[offset : offset + size]):
        if binding >> 4:
            yield image[names + name : image.index(0, names + name)].decode(), section != 0


def imported_libraries(module: int) -> Iterator[str]:
    """The names of the DLLs that a 64-bit DLL depends on. `module` is the address that it is loaded at."""

    def word(offset: int) -> int:
        return ctypes.c_uint32.from_address(module + offset).value

    if imports := word(word(60) + 144):  # the second entry of the data directory, after the PE headers
        names = itertools.takewhile(bool, map(word, itertools.count(imports + 12, 20)))
        yield from (ctypes.string_at(module + name).decode("latin-1") for name in names)
