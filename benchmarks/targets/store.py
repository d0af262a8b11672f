"""Results on disk, each with a stamp of what it measured, so that a run can stop and go on."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import quote

from benchmarks.harness.records import Result


def stamp_of(files: Iterable[Path], *texts: str) -> str:
    digest = hashlib.sha256(json.dumps(texts).encode())
    for file in sorted(files):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Record:
    result: Result
    stamp: str
    machine: str


@dataclass(frozen=True)
class Store:
    folder: Path

    def _file(self, series: str, name: str) -> Path:
        return self.folder / quote(series, safe=" ") / f"{quote(name, safe='')}.json"

    def load(self, series: str, name: str) -> Record | None:
        """A record that is damaged counts as missing."""
        try:
            fields = json.loads(self._file(series, name).read_bytes())
            return Record(Result.from_json(fields["result"]), fields["stamp"], fields["machine"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save(self, series: str, record: Record) -> None:
        file = self._file(series, record.result.kernel)
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(record), indent=1))
        draft.replace(file)
