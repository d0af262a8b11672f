"""Run a compiled function in code that is made to be watched, and leave its own versions as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tanjit.api.compiled import Call, Compiled
from tanjit.api.targets import Version
from tanjit.specialize.entry import Specialized


class Instrumented(Compiled):
    """A call of it has the effects of a call of the original, also where it misses and goes on in another version."""

    def __init__(self, original: Compiled, version_for: Callable[[Call], Version]) -> None:
        super().__init__(original._target, original, original._options)
        self._original, self._profile, self._instrument = original, original._profile, version_for

    def _specialize(self, *args: Any, **keywords: Any) -> Specialized:
        return self._original._specialize(*args, **keywords)

    def _add_version(self, call: Call) -> Version:
        version = self._instrument(call)
        self._chain(version, call.premises[-1])
        return version
