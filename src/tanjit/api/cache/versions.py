"""Keep whole versions on disk, so that a later process runs neither the compiler nor LLVM.

An entry has the versions that were compiled for calls with one fingerprint. A version is used only if its own entry
point finds that the call fits, and Python still gives each answer that it gave to the compiler.
"""

from __future__ import annotations

import locale
import marshal
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tanjit import environment
from tanjit.api.cache import pickling
from tanjit.api.cache.fingerprint import Fingerprint
from tanjit.api.compiled import Call, Premises
from tanjit.api.targets import Version
from tanjit.backends import disk
from tanjit.backends.cpu.engine import engine
from tanjit.backends.cpu.entry.linking import Linkage, only_test
from tanjit.backends.cpu.runtime import resources
from tanjit.core import blas_symbols
from tanjit.core.boundary.interface import Argument, Question, changed_constants
from tanjit.core.boundary.notices import Notice
from tanjit.specialize.registry import OVERLOADS

if TYPE_CHECKING:
    from tanjit.specialize.entry import Specialized

_MOST_VERSIONS = 8
"""For one key. Each is loaded to be tried."""
_NOT_OF_THE_CODE = ("TANJIT_CACHE_", "TANJIT_DUMP_", "TANJIT_NUM_THREADS")
"""Every other variable of ours is in the key, so that a new one can't be forgotten."""


class _Kept(NamedTuple):
    images: list[str]
    """The keys of its machine code."""
    premises: Premises
    linkage: Linkage
    questions: list[Question]
    """With a key in place of each answer."""
    notices: Sequence[Notice]
    is_general: bool
    """It was compiled to assume less, because earlier versions had not fitted."""


class VersionCache:
    """The versions on disk that may fit one call."""

    def __init__(self, call: Call) -> None:
        self.call, self.fingerprint = call, Fingerprint()
        # Under -O the bytecode has no `assert`, and so does not stand for the source.
        usable = call.options.cache and not sys.flags.optimize and disk.is_usable()
        self.key = _key(call, self.fingerprint) if usable else None

    def find(self) -> Version | None:
        for data in self._stored():
            try:
                kept: _Kept = pickling.loads(data, self.fingerprint)
                version = self._if_fit(kept)
            except Exception:  # whatever is wrong with it, a compile mends that
                continue
            if version:
                self.call.premises.append(kept.premises)
                for notice in kept.notices:
                    notice.issue()
                return version
        return None

    def keep(self, specialized: Specialized, linkage: Linkage, images: list[str], notices: Sequence[Notice]) -> None:
        # Another thread, or a compile-time function, may have changed what the compiler went on to read.
        if not self.key or self.key != _key(self.call, Fingerprint()) or disk.source_stamp() != disk.SOURCE:
            return
        try:
            pickling.require_findable(specialized.consulted, self.fingerprint)
            questions = [Question(x.function, x.args, self._summary(x.answer)) for x in specialized.questions]
            kept = _Kept(images, self.call.premises[-1], linkage, questions, notices, specialized.is_general)
            data = pickling.dumps(kept, self.fingerprint)
        except Exception:  # most often `Unfindable`, and never a reason for the call to fail
            return
        others = [other for other in self._stored() if other != data]
        disk.write(self.key, marshal.dumps([*others, data][-_MOST_VERSIONS:]))

    def _stored(self) -> list[bytes]:
        entry = disk.read(self.key) if self.key else None
        return marshal.loads(entry) if entry else []

    def _if_fit(self, kept: _Kept) -> Version | None:
        function = self.call.function
        if kept.is_general and not function.signatures:
            return None
        images = list(filter(None, map(disk.read, kept.images)))
        if len(images) < len(kept.images):
            return None
        link = kept.linkage.load(images)

        def tests() -> Iterator[bool]:
            yield link(only_test)(*self.call.args, **self.call.keywords)
            for question in kept.questions:
                yield self._summary(question.function(*question.args)) == question.answer
            yield not kept.questions or link(only_test)(*self.call.args, **self.call.keywords)
            yield changed_constants(kept.premises.interface, function._constants) <= function._volatile

        return Version(kept.premises.interface, link) if all(tests()) else None

    def _summary(self, answer: object) -> str:
        fingerprint = Fingerprint(within=self.fingerprint)
        fingerprint.add(answer)
        return fingerprint.key()


def _key(call: Call, fingerprint: Fingerprint) -> str | None:
    options, static = call.options, call.function._static(call.args, call.keywords)
    try:
        fingerprint.mention(OVERLOADS)
        fingerprint.add([entry[0] for entry in OVERLOADS.values()])
        if fingerprint.unknown:
            return None
        for x in (*OVERLOADS.values(), call.function, call.function.__name__, tuple(call.keywords)):
            fingerprint.add(x)
        for k, x in enumerate((*call.args, *call.keywords.values())):
            fingerprint.add(x, exact=Argument(k) in static)
        found = fingerprint.key()
    except Exception:  # too large, too deep, changed by another thread, or an object that resists being looked at
        return None
    return disk.key_of(_process(), repr(options), found)


def _process() -> tuple[object, ...]:
    """What the compiler's work depends on, outside the program."""
    builds = engine().identity, sys.version, np.__version__, blas_symbols.identity(), resources.tape_ceiling()
    # The compiler formats constants and promotes types by calling Python and NumPy, which these settings steer.
    formats = np.get_printoptions()["legacy"], sys.get_int_max_str_digits(), locale.setlocale(locale.LC_NUMERIC)
    promotion = getattr(np, "_get_promotion_state", str)()  # NumPy 2.0 and 2.1 have a switch
    names = sorted(x for x in os.environ if x.startswith("TANJIT_") and not x.startswith(_NOT_OF_THE_CODE))
    return builds, formats, promotion, *((name, text) for name in names if (text := environment.text(name)))
