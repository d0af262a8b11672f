"""Everything that text can name without being given it: a closed list, with nothing that opens, imports or evaluates.

A stored text must keep its meaning, so names are only ever added, and only under a prefix: a new bare name would
take the place of a user's global.
"""

from __future__ import annotations

import builtins
import cmath
import functools
import importlib
import math
import operator
from typing import Any

import numpy as np

from tanjit.errors import CompileError
from tanjit.ir import intrinsics, matching, suspension
from tanjit.ir.nodes import IRError
from tanjit.lazy_imports import peek

_BUILTINS = """abs all any ascii bin bool bytes callable chr complex dict divmod enumerate filter float format frozenset
getattr hasattr hash hex int isinstance issubclass iter len list map max min next object oct ord pow print range repr
reversed round set setattr slice sorted str sum tuple type zip
ArithmeticError AssertionError AttributeError BaseException BufferError DeprecationWarning EOFError Exception
FileNotFoundError FloatingPointError FutureWarning ImportError IndexError KeyError KeyboardInterrupt LookupError
MemoryError NameError NotImplementedError OSError OverflowError RecursionError RuntimeError RuntimeWarning
StopIteration TimeoutError TypeError UnboundLocalError UnicodeError UserWarning ValueError Warning ZeroDivisionError"""

_INTRINSICS = """advance apply attempt bound captured current formatted is_in iterate join_text load make_cell make_dict
make_list make_tuple store throw unpack unsupported"""
_MATCHING = "is_mapping is_sequence positional_names"
_SUSPENSION = "context delegate forward generator leave received resume returned suspend yielded"

_NUMPY = """all allclose amax amin angle any append apply_along_axis apply_over_axes arange argmax argmin argpartition
argsort argwhere around array array_equal array_equiv array_split asanyarray asarray ascontiguousarray asfortranarray
astype atleast_1d atleast_2d atleast_3d average bartlett bincount blackman block broadcast_arrays broadcast_shapes
broadcast_to can_cast choose clip column_stack compress concat concatenate convolve copy copyto corrcoef correlate
count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum delete diag diag_indices diag_indices_from
diagflat diagonal diff digitize dot dsplit dstack dtype ediff1d einsum einsum_path empty empty_like errstate
expand_dims extract eye fill_diagonal finfo fix flatnonzero flip fliplr flipud fromfunction fromiter full full_like
geomspace gradient hamming hanning histogram histogram2d histogram_bin_edges histogramdd hsplit hstack i0 identity
iinfo imag indices inner insert interp intersect1d isclose iscomplex iscomplexobj isdtype isin isneginf isposinf isreal
isrealobj isscalar issubdtype iterable ix_ kaiser kron lexsort linspace logspace matrix_transpose max may_share_memory
mean median meshgrid mgrid min moveaxis nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian
nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar ndarray ndenumerate ndim ndindex nonzero ogrid ones
ones_like outer packbits pad partition percentile permute_dims piecewise place poly polyadd polyder polydiv polyfit
polyint polymul polysub polyval prod promote_types ptp put put_along_axis putmask quantile ravel ravel_multi_index real
real_if_close repeat reshape resize result_type roll rollaxis roots rot90 round s_ searchsorted select setdiff1d
setxor1d shape shares_memory sinc size sort sort_complex split squeeze stack std sum swapaxes take take_along_axis
tensordot tile trace transpose trapezoid tri tril tril_indices tril_indices_from trim_zeros triu triu_indices
triu_indices_from union1d unique unique_all unique_counts unique_inverse unique_values unpackbits unravel_index unstack
unwrap vander var vdot vectorize vsplit vstack where zeros zeros_like
bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128 longdouble
clongdouble longlong ulonglong intp uintp intc generic number integer signedinteger unsignedinteger inexact floating
complexfloating bool_ int_ double single r_ c_"""

_SUBMODULES = {
    "linalg": """LinAlgError cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm
    matrix_power matrix_rank matrix_transpose multi_dot norm outer pinv qr slogdet solve svd svdvals tensordot
    tensorinv tensorsolve trace vecdot vector_norm""",
    "fft": """fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2
    rfftfreq rfftn""",
    "random": "choice default_rng normal permutation rand randint randn random seed shuffle standard_normal uniform",
    "exceptions": "AxisError",
    "lib": "",
    "lib.stride_tricks": "sliding_window_view",
}

PREFIXES = frozenset({"np", "math", "cmath", "operator", "py", "core", "tanjit", "global"})
WORDS = frozenset({"True", "False", "None", "undefined", "nan", "inf", "not", "is", "in", "unless"})
RESERVED = PREFIXES | WORDS | frozenset(_BUILTINS.split())
"""Bare names that are the format's own. A global with such a name is written `global.name`."""


@functools.cache
def known() -> dict[str, Any]:
    from tanjit.ir.function import closure  # functions run the evaluator, whose messages need the printer

    table = {name: getattr(builtins, name) for name in _BUILTINS.split()}
    table |= {f"py.{name}": getattr(intrinsics, name) for name in _INTRINSICS.split()}
    table |= {f"py.{name}": getattr(suspension, name) for name in _SUSPENSION.split()}
    table |= {f"py.{name}": getattr(matching, name) for name in _MATCHING.split()}
    table |= {"py.closure": closure, "tanjit.CompileError": CompileError, "tanjit.IRError": IRError}
    ufuncs = [name for name in list(vars(np)) if isinstance(peek(vars(np), name, None), np.ufunc)]
    modules = [("np", np, [*_NUMPY.split(), *ufuncs]), ("math", math, dir(math)), ("cmath", cmath, dir(cmath))]
    modules += [("operator", operator, sorted(set(operator.__all__) - {"attrgetter", "methodcaller"}))]
    modules += [(f"np.{k}", importlib.import_module(f"numpy.{k}"), names.split()) for k, names in _SUBMODULES.items()]
    for prefix, module, names in modules:
        table[prefix] = module
        table |= {f"{prefix}.{n}": getattr(module, n) for n in names if not n.startswith("_") and hasattr(module, n)}
    table |= {f"np.{name}": getattr(np, name) for name in ("pi", "e", "euler_gamma", "inf", "nan", "newaxis")}
    return table


@functools.cache
def _by_identity() -> dict[int, str]:
    found: dict[int, str] = {}
    # Of several names for one object, the one that it calls itself comes first.
    for name, value in sorted(known().items(), key=lambda x: x[0].split(".")[-1] != getattr(x[1], "__name__", None)):
        found.setdefault(id(value), name)
    return found


def name_of(value: Any) -> str | None:
    return _by_identity().get(id(value))
