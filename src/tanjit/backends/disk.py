"""The cache's folder: bytes by key.

What is read is whole, was written by this user, and was written under that key. Nothing here raises for the state of
the disk: an entry that can't be read is missing, and one that can't be written is dropped.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator

from tanjit import environment, system
from tanjit.errors import PACKAGE

_MEGABYTES = 512
_SHARDS = "0123456789abcdef"
"""Each is a folder with its share of the cap, so that a write looks at a sixteenth of the entries."""
_SEAL = 32


def key_of(*parts: object) -> str:
    """The parts are strings, numbers and tuples of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def source_stamp() -> str:
    """Changes with any file of the package, by the signs that Python's own cache of bytecode goes by."""
    return key_of(*sorted(_stamps(PACKAGE)))


def _stamps(directory: str) -> Iterator[tuple[str, int, int]]:
    with contextlib.suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.endswith((".py", ".ll")):
                yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _stamps(entry.path)


SOURCE = source_stamp()
"""As it was when the package was imported."""


def folder() -> str | None:
    """Where this user's entries are. Several users may name one directory. One who names none needs a home."""
    root = environment.path("TANJIT_CACHE_DIR") or _usual_root()
    return root and os.path.join(root, f"user-{system.user()}")


def _usual_root() -> str | None:
    caches = system.folder_of_caches()
    return caches and os.path.join(caches, "tanjit")


def _folder() -> str:
    if found := folder():
        return found
    raise OSError("this user has no home")


def size() -> tuple[int, int]:
    """The number of entries, and their bytes."""
    sizes = [found.st_size for shard in _SHARDS for _, found in _entries(shard)]
    return len(sizes), sum(sizes)


def clear() -> None:
    """Remove every entry. Code that a process has loaded stays loaded."""
    for shard in _SHARDS:
        _evict(shard, -1)


def is_usable() -> bool:
    """Whether the folder exists and is ours, or might be made."""
    try:
        return system.is_own_folder(_folder())
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def read(key: str) -> bytes | None:
    try:
        sealed = system.read_own_file(path := _path(key))
    except OSError:
        return None
    if sealed[:_SEAL] != _seal(key, sealed[_SEAL:]):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    return sealed[_SEAL:]


def write(key: str, data: bytes) -> None:
    room = _cap() // len(_SHARDS) - _SEAL - len(data)
    if room < 0 or not folder():
        return
    path = _path(key)
    draft = f"{path}.{os.urandom(8).hex()}"
    try:
        _make_private(_folder())
        _make_private(os.path.dirname(path))
        _evict(key[0], room)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(_seal(key, data) + data)
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _path(key: str) -> str:
    return os.path.join(_folder(), key[0], key)


def _seal(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _cap() -> int:
    given = environment.whole_number("TANJIT_CACHE_MEGABYTES", least=0)
    return (_MEGABYTES if given is None else given) << 20


def _make_private(directory: str) -> None:
    parent = os.path.dirname(directory)
    if not os.path.exists(parent):
        os.makedirs(parent, 0o700, exist_ok=True)
    system.make_private_folder(directory)


def _entries(shard: str) -> Iterator[tuple[str, os.stat_result]]:
    """With the drafts of writers that were killed."""
    with contextlib.suppress(OSError), os.scandir(os.path.join(_folder(), shard)) as entries:
        for entry in entries if is_usable() else ():
            with contextlib.suppress(FileNotFoundError):
                yield entry.path, entry.stat(follow_symlinks=False)


def _evict(shard: str, room: int) -> None:
    for path, found in sorted(_entries(shard), key=lambda entry: -entry[1].st_mtime_ns):
        room -= found.st_size
        if room < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)
