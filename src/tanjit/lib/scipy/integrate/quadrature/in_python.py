"""What Python runs for the integrals: small ones that show the form of a result, and an adapter round SciPy's call."""

from __future__ import annotations

from typing import Any

from scipy import integrate


def quad(*args: Any, **keywords: Any) -> tuple[Any, ...]:
    """With its full output, always a message, and whether that is SciPy's."""
    found = integrate.quad(*args, full_output=1, **keywords)
    return *(*found, "")[:4], len(found) > 3


def pair(_: Any) -> tuple[float, float]:
    return 0.0, 0.0


def in_full(has_points: bool, _: Any) -> Any:
    return quad(abs, 0, 1, points=[0.5] if has_points else None)


def nested(full_output: bool, _: Any) -> Any:
    return integrate.nquad(abs, [(0, 1)], full_output=full_output)


def of_vectors(full_output: bool, y: Any) -> Any:
    return integrate.quad_vec(lambda x: y + 1, 0, 1, full_output=full_output)


FLIPS_COMPLEX = bool(integrate.quad(lambda x: 1j, 1, 0, complex_func=True)[0].imag < 0)
"""Some releases give the same sign for either order of the limits."""
