"""Entry points of versions that can miss: they run in a session, and have another version take over the call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tanjit.api.targets import Entry, Version
from tanjit.backends.cpu.entry.linking import only_test
from tanjit.specialize.fallback.profile import Miss, Profile

if TYPE_CHECKING:
    from tanjit.specialize.fallback.session import Session

Resume = Callable[["Session", Version, Miss], Any]


def linked(version: Version, fallback: Entry, profile: Profile, resume: Resume) -> Entry:
    rerun, native = version.interface.rerun, version.link(fallback)
    if rerun is None:
        return native
    from tanjit.specialize.fallback.session import Session

    fits = version.link(only_test)

    def in_session(*args: Any, **keywords: Any) -> Any:
        if not fits(*args, **keywords):
            return fallback(*args, **keywords)
        session = Session(profile, args, keywords)
        try:
            if profile.seconds_lost and profile.reconsider():
                raise Miss("calls that were left to Python are now worth compiling")
            return session.run(native, rerun)
        except Miss as miss:
            missed = miss
        return resume(session, version, missed)

    def with_nothing_to_undo(*args: Any, **keywords: Any) -> Any:
        try:
            return native(*args, **keywords)
        except Miss as miss:
            missed = miss
        return resume(Session(profile, args, keywords), version, missed)

    return in_session if rerun.needs_session else with_nothing_to_undo
