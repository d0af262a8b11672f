"""`a.view(dtype)`. Core has no such view, so it is a copy that can only be read, and `windows.confirm` watches it."""

from __future__ import annotations

from typing import cast

import numpy as np

from tanjit.core import special as sp
from tanjit.core.types import DType, real_dtype
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.signatures import NDArray
from tanjit.lib.values import Array
from tanjit.specialize.arrays.forms import Keywords, dtype_among, makes
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import DECLINED, Term, is_constant

COMPILED = True


@makes(np.ndarray.view)
def _view(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    x, given = args[0], dtype_among(args, keywords)
    is_class = isinstance(given, type) and issubclass(given, np.ndarray)
    if not isinstance(x, Array) or given is None or is_class or not is_constant(given) or len(args) + len(keywords) > 2:
        return DECLINED
    b, old, new = m.b, x.ref.dtype, arrays.as_dtype(cast(type, given))
    if new == old:
        return Array(x.ref, x.writable)
    if old.itemsize == new.itemsize and new.kind in "iuf" and old.kind != "c":
        bits = b.emit(sp.TO_BITS, b.read(x.ref)) if old.kind == "f" else b.read(x.ref)
        unsigned = b.cast(bits, np.dtype(f"u{old.itemsize}"))
        copy = b.new(b.emit(sp.FROM_BITS, unsigned) if new.kind == "f" else b.cast(unsigned, new), x.ref.ref.order)
    elif (
        x.ref.rank
        and x.ref.ref.layout.unit
        and x.ref.ref.order[-1] == x.ref.rank - 1
        and real_dtype(old) == real_dtype(new)
    ):
        filled = cast(Array, m.call(_as_parts if old.kind == "c" else _as_complex, x, new))
        copy = b.new(b.read(filled.ref))  # one that nothing has written to
    else:
        raise CompileError(f"this view of {old} as {new} can't be compiled", "Use `astype`, `real` or `imag`.")
    m.windows.append((x.ref, copy))
    return Array(copy, writable=None)


def _as_parts(z: NDArray, dtype: DType) -> NDArray:
    parts = np.empty((*z.shape[:-1], 2 * z.shape[-1]), dtype)
    parts[..., ::2], parts[..., 1::2] = z.real, z.imag
    return parts


def _as_complex(parts: NDArray, dtype: DType) -> NDArray:
    if parts.shape[-1] % 2:
        raise ValueError("the last axis must hold a whole number of the larger dtype")
    z = np.empty((*parts.shape[:-1], parts.shape[-1] // 2), dtype)
    z.real[...], z.imag[...] = parts[..., ::2], parts[..., 1::2]
    return z
