"""The native parts of `find_peaks`, `peak_prominences` and `peak_widths`. What would warn is refused."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tanjit.lib.internals import replaces
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import refuse

COMPILED = True


@replaces("scipy", "_peak_finding_utils._local_maxima_1d")
def _local_maxima(x: NDArray) -> tuple[Any, ...]:
    """The middles and the ends of the runs of equal numbers that are above both neighbours."""
    changes = np.flatnonzero(x[1:] != x[:-1])
    left, right = changes[:-1] + 1, changes[1:]
    is_peak = (x[left - 1] < x[left]) & (x[right + 1] < x[right])
    left, right = left[is_peak], right[is_peak]
    return (left + right) // 2, left, right


@replaces("scipy", "_peak_finding_utils._select_by_peak_distance")
def _far_apart(peaks: NDArray, priority: NDArray, distance: float) -> Any:
    kept, least = np.ones(len(peaks), bool), math.ceil(distance)
    for k in np.argsort(priority)[::-1]:
        if kept[k]:
            kept[np.searchsorted(peaks, peaks[k] - least, "right") : np.searchsorted(peaks, peaks[k] + least)] = False
            kept[k] = True
    return kept


def _base(x: NDArray, peak: int, end: int, step: int) -> int:
    """The nearest of the lowest points before higher ground."""
    lowest = peak
    for k in range(peak, end + step, step):
        if not x[k] <= x[peak]:
            break
        if x[k] < x[lowest]:
            lowest = k
    return lowest


@replaces("scipy", "_peak_finding_utils._peak_prominences")
def _prominences(x: NDArray, peaks: NDArray, wlen: int) -> tuple[Any, ...]:
    left, right, reach = np.empty_like(peaks), np.empty_like(peaks), int(wlen) // 2 if wlen >= 2 else len(x)
    for k in range(len(peaks)):
        peak = int(peaks[k])
        if not 0 <= peak < len(x):
            raise ValueError(f"the peak at {peak} lies outside `x`")
        left[k], right[k] = _base(x, peak, max(peak - reach, 0), -1), _base(x, peak, min(peak + reach, len(x) - 1), 1)
    prominences = x[peaks] - np.maximum(x[left], x[right])
    if (prominences == 0).any():
        refuse("a peak has a prominence of 0", "Pass only local maxima, and a larger `wlen`.")
    return prominences, left, right


def _crossing(x: NDArray, peak: int, base: int, step: int, height: Any) -> Any:
    k = peak
    while k != base and height < x[k]:
        k += step
    return k - step * (height - x[k]) / (x[k - step] - x[k]) if x[k] < height else np.float64(k)


@replaces("scipy", "_peak_finding_utils._peak_widths")
def _widths(
    x: NDArray, peaks: NDArray, rel_height: float, prominences: NDArray, left_bases: NDArray, right_bases: NDArray
) -> tuple[Any, ...]:
    if rel_height < 0:
        raise ValueError("`rel_height` can't be negative")
    if not len(peaks) == len(prominences) == len(left_bases) == len(right_bases):
        raise ValueError("each array of `prominence_data` needs an item for each peak")
    if not ((left_bases >= 0) & (left_bases <= peaks) & (peaks <= right_bases) & (right_bases < len(x))).all():
        raise ValueError("a peak does not lie between its bases in `x`")
    heights, left, right = x[peaks] - prominences * rel_height, np.empty(len(peaks)), np.empty(len(peaks))
    for k in range(len(peaks)):
        left[k] = _crossing(x, int(peaks[k]), int(left_bases[k]), -1, heights[k])
        right[k] = _crossing(x, int(peaks[k]), int(right_bases[k]), 1, heights[k])
    if (left == right).any():
        refuse("a peak has a width of 0", "Pass only local maxima, and a positive `rel_height`.")
    return right - left, heights, left, right
