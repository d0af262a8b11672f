"""Bundle adjustment: where cameras should see points, less where they did, and the sparse Jacobian of that."""

import numpy as np
from numpy.typing import NDArray

import tanjit as tj
from benchmarks.gradbench.problems import Array

Indices = NDArray[np.int32]


def rotate(turn: Array, point: Array) -> Array:
    """By Rodrigues' formula. The length of `turn` is the angle."""
    angle = np.sqrt(turn @ turn)
    if angle == 0:
        return point + np.cross(turn, point)
    axis = turn / angle
    return point * np.cos(angle) + np.cross(axis, point) * np.sin(angle) + axis * (axis @ point) * (1 - np.cos(angle))


def reprojection_error(camera: Array, point: Array, weight: float, feature: Array) -> Array:
    turn, centre, focal_length, principal_point, radial = camera[:3], camera[3:6], camera[6], camera[7:9], camera[9:11]
    seen = rotate(turn, point - centre)
    flat = seen[:2] / seen[2]
    r2 = flat @ flat
    distorted = flat * (1 + radial[0] * r2 + radial[1] * r2**2)
    return weight * (focal_length * distorted + principal_point - feature)


def weight_error(weight: float) -> float:
    return 1 - weight**2


def objective(cameras: Array, points: Array, weights: Array, features: Array, pairs: Indices) -> tuple[Array, Array]:
    errors = np.empty((len(pairs), 2))
    for i, (camera, point) in enumerate(pairs):
        errors[i] = reprojection_error(cameras[camera], points[point], weights[i], features[i])
    return errors, weight_error(weights)


@tj.jit
def derivative(
    cameras: Array, points: Array, weights: Array, features: Array, pairs: Indices
) -> tuple[Array, Indices, Indices]:
    """Compressed rows: the values, their columns, and where each row starts. An observation's rows have 15 entries."""
    p = len(pairs)
    first_point, first_weight = cameras.size, cameras.size + points.size
    values, columns = np.empty(31 * p), np.empty(31 * p, np.int32)
    blocks, block_columns = values[: 30 * p].reshape(p, 2, 15), columns[: 30 * p].reshape(p, 2, 15)
    jacobian = tj.jacobian(reprojection_error, argnums=(0, 1, 2))
    for i, (camera, point) in enumerate(pairs):
        by_camera, by_point, by_weight = jacobian(cameras[camera], points[point], weights[i], features[i])
        blocks[i, :, :11], blocks[i, :, 11:14], blocks[i, :, 14] = by_camera, by_point, by_weight
        block_columns[i, :, :11] = 11 * camera + np.arange(11)
        block_columns[i, :, 11:14] = first_point + 3 * point + np.arange(3)
        block_columns[i, :, 14] = first_weight + i
        values[30 * p + i], columns[30 * p + i] = tj.grad(weight_error)(weights[i]), first_weight + i
    starts = np.concatenate([15 * np.arange(2 * p, dtype=np.int32), 30 * p + np.arange(p + 1, dtype=np.int32)])
    return values, columns, starts
