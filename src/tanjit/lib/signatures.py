"""Types for the modules that are `COMPILED`. Those are ordinary Python on run-time values, and never see an `Arg`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

NDArray = np.ndarray[Any, Any]
ArrayLike = NDArray | np.generic | int | float | complex | Sequence[Any]
MaybeArray = ArrayLike | None
Out = NDArray | None
Axes = int | tuple[int, ...] | None
DTypeLike = np.dtype[Any] | type | str | None
Function = Callable[..., Any]
Argnums = int | tuple[int, ...]
