"""`Rotation`, whose Cython gives way to the Python that SciPy has for other libraries' arrays.

Ours takes the place of both where their steps are not smooth though the function is: at the identity, and at a matrix
that is already orthogonal. Quaternions have the scalar last.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.spatial import transform

from tanjit.lib.derivatives import held, order
from tanjit.lib.internals import replaces
from tanjit.lib.signatures import Function, NDArray
from tanjit.lib.staging import corrected, refuse, warn_if

COMPILED = True
_PORTABLE: Any = getattr(transform, "_rotation_xp", None)
"""Before SciPy 1.17 there is none, and the whole class is Cython."""
_LOCK = 1e-7
"""Within this angle, two axes of Euler's count as one."""
_SMALL = 1e-2
"""Below this squared angle, the series here are exact to rounding."""
_COSINE = tuple((-0.25) ** k / math.factorial(2 * k) for k in range(6, -1, -1))
_SINC = tuple(0.5 * (-0.25) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1))
_ARCTAN = tuple((-1.0) ** k / (2 * k + 1) for k in range(10, -1, -1))


def _portable(name: str) -> Function:
    def call(*args: Any, **keywords: Any) -> Any:
        return getattr(_PORTABLE, name)(*args, **keywords)

    return call


for _name in (
    "from_mrp", "from_euler", "from_davenport", "as_matrix", "as_mrp", "as_euler", "as_davenport", "inv",
    "magnitude", "approx_equal", "mean", "compose_quat",
):  # fmt: skip
    replaces("scipy", f"_rotation_cy.{_name}")(_portable(_name))


@replaces("scipy", "_rotation_cy.from_quat")
def _from_quat(quat: NDArray, normalize: bool = True, copy: bool = True, *, scalar_first: bool = False) -> Any:
    if normalize and np.isnan(quat).any():
        raise ValueError("a quaternion of zero norm is no rotation")
    return _PORTABLE.from_quat(quat, normalize, copy, scalar_first=scalar_first)


@replaces("scipy", "_rotation_cy.align_vectors")
def _align_vectors(a: NDArray, b: NDArray, weights: Any = None, return_sensitivity: bool = False) -> Any:
    quat, distance, sensitivity = _PORTABLE.align_vectors(a, b, weights, return_sensitivity)
    return quat, np.asarray(distance)[()], sensitivity


@replaces("scipy", "_rotation_xp._get_angles")
def _euler_angles(
    extrinsic: bool, symmetric: bool, sign: Any, offset: Any, a: NDArray, b: NDArray, c: NDArray, d: NDArray,
    is_quiet: bool,
) -> Any:  # fmt: skip
    """By the method of Bernardes and Viollet. For one axis of rotations, a half turn keeps its sign, as in Cython."""
    middle, mean, spread = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b)), np.arctan2(b, a), np.arctan2(d, c)
    is_aligned, is_locked = middle <= _LOCK, (middle <= _LOCK) | (np.pi - middle <= _LOCK)
    warn_if(not is_quiet and is_locked.any(), "Gimbal lock leaves the third angle free, so it is taken as zero")
    whole = 2 * np.where(is_aligned, mean, -spread if extrinsic else spread)
    inner = np.where(is_locked, whole if extrinsic else 0.0, mean - spread)
    outer = np.where(is_locked, 0.0 if extrinsic else whole, mean + spread)
    middle, outer = (middle, outer) if symmetric else (middle - offset, outer * sign)
    angles = np.stack((inner, middle, outer) if extrinsic else (outer, middle, inner), axis=-1)
    is_over = angles > np.pi if a.ndim < 2 else angles >= np.pi
    return np.where(is_over, angles - 2 * np.pi, np.where(angles < -np.pi, angles + 2 * np.pi, angles))


def _series(coefficients: tuple[float, ...], x: NDArray) -> Any:
    total: Any = coefficients[0]
    for c in coefficients[1:]:
        total = total * x + c
    return total


@replaces("scipy", "_rotation_cy.from_rotvec", "_rotation_xp.from_rotvec")
def _from_rotvec(rotvec: NDArray, degrees: bool = False) -> Any:
    if rotvec.ndim == 0 or rotvec.shape[-1] != 3:
        raise ValueError("the last axis of a rotation vector must have length 3")
    v = np.radians(rotvec) if degrees else rotvec
    square = np.sum(v * v, axis=-1, keepdims=True)
    is_small = square < _SMALL
    angle = np.sqrt(np.where(is_small, 1.0, square))
    scale = np.where(is_small, _series(_SINC, square), np.sin(angle / 2) / angle)
    return np.concatenate((v * scale, np.where(is_small, _series(_COSINE, square), np.cos(angle / 2))), axis=-1)


@replaces("scipy", "_rotation_xp._quat_canonical")
def _canonical(quat: NDArray) -> Any:
    signs = np.sign(quat)
    return np.where(np.sum(signs * np.array([4.0, 2.0, 1.0, 8.0]), axis=-1, keepdims=True) < 0, -quat, quat)


@replaces("scipy", "_rotation_cy.as_rotvec", "_rotation_xp.as_rotvec")
def _as_rotvec(quat: NDArray, degrees: bool = False) -> Any:
    q = _canonical(quat)
    v, w = q[..., :3], q[..., 3:]
    square = np.sum(v * v, axis=-1, keepdims=True)
    is_small = square < _SMALL
    sine, cosine = np.sqrt(np.where(is_small, 1.0, square)), np.where(is_small, w, 1.0)
    rotvec = 2 * v * np.where(is_small, _series(_ARCTAN, square / cosine**2) / cosine, np.arctan2(sine, w) / sine)
    return np.degrees(rotvec) if degrees else rotvec


@replaces("scipy", "_rotation_cy.as_quat")
def _as_quat(quat: NDArray, canonical: bool = False, *, scalar_first: bool = False) -> Any:
    return _PORTABLE.as_quat(quat, canonical, scalar_first=scalar_first).copy()


def _nearest_orthogonal(matrix: NDArray) -> Any:
    """The polar factor by Newton's iteration. Once it has converged, each step doubles the orders that are right."""
    x, steps_left = matrix.copy(), order()
    for _ in range(100):
        cofactors = np.cross(np.roll(x, -1, axis=-2), np.roll(x, -2, axis=-2))
        det = np.sum(x * cofactors, axis=-1, keepdims=True)
        scale = np.cbrt(held(det))
        x, before = (x / scale + cofactors * (scale / det)) / 2, x
        if not np.any(abs(held(x - before)) > 1e-14):
            if not steps_left:
                break
            steps_left -= 1
    return x


@replaces("scipy", "_rotation_cy.from_matrix")
def _from_matrix(matrix: NDArray, assume_valid: bool = False) -> Any:
    if matrix.ndim < 2 or matrix.shape[-2] != 3 or matrix.shape[-1] != 3:
        raise ValueError("a rotation matrix must be 3 by 3 in its last two axes")
    if not assume_valid:
        fixed = held(matrix)
        if np.any(np.linalg.det(fixed) <= 0):
            raise ValueError("a rotation matrix needs a positive determinant")
        if not np.isfinite(fixed).all():
            refuse("it compiles only for finite numbers", "Leave out the matrices that have NaNs or infinities.")
        is_close = np.isclose(fixed @ fixed.mT, np.eye(3), atol=1e-12).all(axis=(-2, -1), keepdims=True)
        nearest = _nearest_orthogonal(matrix)
        matrix = corrected(nearest, np.where(is_close, fixed, nearest))
    return _PORTABLE.from_matrix(matrix, assume_valid=True)


@replaces("scipy", "_rotation_cy.apply")
def _apply(quat: NDArray, vectors: NDArray, inverse: bool = False) -> Any:
    axis, scalar = -quat[..., :3] if inverse else quat[..., :3], quat[..., 3:]
    scale, along = scalar * scalar - np.sum(axis * axis, -1, keepdims=True), np.sum(axis * vectors, -1, keepdims=True)
    return scale * vectors + 2 * (along * axis + scalar * np.cross(axis, vectors))


@replaces("scipy", "_rotation_cy.pow")
def _power(quat: NDArray, n: Any) -> Any:
    """SciPy's keeps the sign of the quaternion for the powers 1 and -1."""
    if np.ndim(n):
        refuse("a rotation compiles only to the power of one number", "Pass a number.")
    found = _from_rotvec(n * _as_rotvec(quat))
    is_opposite = np.sum(_canonical(quat) * quat, axis=-1, keepdims=True) < 0
    return np.where(is_opposite & (abs(n) == 1), -found, found)


@replaces("scipy", "_rotation_cy.identity")
def _identity(num: int | None = None, shape: Any = None) -> Any:
    given = shape if num is None else num
    quat = np.zeros((*(() if given is None else given if isinstance(given, tuple) else (given,)), 4))
    quat[..., 3] = 1
    return quat
