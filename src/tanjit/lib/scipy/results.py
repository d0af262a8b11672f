"""What stands in a solver's result for a field that compiled code has no type for."""

from __future__ import annotations

from typing import Any, NoReturn

from tanjit.lib.python.collections import imitates
from tanjit.lib.staging import refuse

COMPILED = True


class Field:
    """Only Python can make one."""


@imitates(Field)
class Unavailable:
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        refuse(
            "this field of a solver's result is a list or a sparse matrix, which can't be compiled",
            "Run the solver outside.",
        )

    __getattr__ = __getitem__ = __len__ = __iter__ = __array__ = __repr__ = __matmul__ = __rmatmul__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _refuse
