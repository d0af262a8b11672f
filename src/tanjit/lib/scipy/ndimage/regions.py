"""Binary erosion and dilation, and the labelling of connected regions."""

from __future__ import annotations

from typing import Any

import numpy as np

from tanjit.lib.internals import replaces
from tanjit.lib.scipy.ndimage.filters import CONSTANT, blocks, flat_places
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import refuse

COMPILED = True


def _erode(x: NDArray, structure: NDArray, mask: Any, output: NDArray, border: Any, origins: Any, dilates: Any) -> bool:
    """Whether any element has changed. A dilation is an erosion of the background."""
    if not x.size:
        return False
    before, flip = x != 0, bool(dilates)
    seen = blocks(before != flip, structure.shape, origins, CONSTANT, bool(border) != flip)
    kept = np.ones(x.shape, bool)
    for at in np.ndindex(structure.shape):
        if structure[at]:
            kept &= seen(at) != 0
    after = kept != flip if mask is None else np.where(mask, kept != flip, before)
    output[...] = after
    return bool((after != before).any())


@replaces("scipy", "_nd_image.binary_erosion")
def _binary_erosion(
    x: NDArray, structure: NDArray, mask: Any, output: NDArray, border: Any, origins: Any, dilates: Any, _: Any,
    goes_on: int,
) -> Any:  # fmt: skip
    """SciPy's source only hands the second result on to `binary_erosion2`."""
    changed = _erode(x, structure, mask, output, border, origins, dilates)
    return (changed, (structure, mask, border, tuple(origins), dilates)) if goes_on else changed


@replaces("scipy", "_nd_image.binary_erosion2")
def _erode_again(x: NDArray, _structure: Any, _mask: Any, times: int, _origins: Any, _dilates: Any, how: Any) -> None:
    structure, mask, border, origins, dilates = how
    while _erode(x, structure, mask, x, border, origins, dilates) and times != 1:
        times -= 1


@replaces("scipy", "_ni_label._label")
@replaces("_ni_label", "_label")
def _label(x: NDArray, structure: NDArray, output: NDArray) -> int:
    """Each region is flooded from its first element."""
    if output.dtype.kind not in "iu" or not output.flags.c_contiguous or (structure != np.flip(structure)).any():
        refuse("it compiles only with a symmetric structure, into ints in C order", "Leave `output` out.")
    padded = np.pad(np.where(x != 0, -1, 0), 1)
    labels, waiting, count = padded.ravel(), np.empty(x.size, np.intp), 0
    steps = flat_places(structure.shape, padded.shape)
    centre = steps[len(steps) // 2]
    steps, places = steps[structure.ravel()] - centre, flat_places(x.shape, padded.shape) + centre
    for first in places:
        if labels[first] < 0:
            count += 1
            labels[first], waiting[0], left = count, first, 1
            while left:
                left -= 1
                here = waiting[left]
                for step in steps:
                    if labels[here + step] < 0:
                        labels[here + step], waiting[left] = count, here + step
                        left += 1
    if count > min(np.iinfo(output.dtype).max, np.iinfo(np.intp).max):
        refuse("its labels do not fit `output`", "Leave `output` out.")
    output[...] = labels[places].reshape(x.shape)
    return count
