"""The likelihood of complete rows, a block at a time, so that every loop runs along the rows and vectorises.

It is the same quantity as `marginals.marginal`, which takes the rows that this cannot.
"""

import numpy as np
from numpy.typing import NDArray

from modewatch.models.compiled import inlined
from modewatch.models.hmm.gaussian import swamps, wild_density
from modewatch.models.hmm.marginals import FARTHEST
from modewatch.models.hmm.packing import (
    END,
    IMPOSSIBLE,
    INTERCEPT,
    LOG_PEAK,
    RATE,
    SHARPNESS,
    WEIGHTS,
    Packed,
)
from modewatch.models.hmm.vectorising import decay, lean
from modewatch.models.records import Flags, Floats

BLOCK = 128
Cells = NDArray[np.uint32]


@lean
def _load(packed: Packed, values: Floats, first: int, size: int, columns: Floats, left: Flags) -> None:
    """Turn a block on its side, and flag the rows with a reading that is missing, new or enormous."""
    rows, flags = values[first : first + size], left[first : first + size]
    for variable in range(len(packed.levels)):
        level = packed.levels[variable]
        low, high = (0.0, float(level)) if level else (-FARTHEST, FARTHEST)
        for i in range(size):
            usable = (low <= rows[i, variable]) & (rows[i, variable] < high)
            columns[variable, i] = rows[i, variable] if usable else 0.0
            flags[i] |= not usable


@lean
def _all(flags: Flags) -> bool:
    every = True
    for flag in flags:
        every &= flag
    return every


@lean
def locate(packed: Packed, mode: int, variable: int, columns: Floats, first: int, cells: Cells) -> None:
    """The position among the values of the variable's scope, for as many rows as `cells` holds."""
    for i in range(len(cells)):
        cells[i] = 0
    for place in range(packed.scopes.shape[2]):
        member = packed.scopes[mode, variable, place]
        if member != END:
            level, codes = np.uint32(packed.levels[member]), columns[member, first:]
            for i in range(len(cells)):
                cells[i] = cells[i] * level + np.uint32(np.int32(codes[i]))


@lean
def _add_nodes(
    packed: Packed,
    mode: int,
    columns: Floats,
    size: int,
    cells: Cells,
    total: Floats,
    residual: Floats,
    slope: Floats,
    precision: Floats,
    robust: bool,
) -> None:
    """Add up the variables' log probabilities and, for the outlier mixture, their derivatives."""
    for child in packed.order[mode]:
        numbers = packed.numbers[mode, packed.offsets[mode, child] :]
        switched = packed.scopes.shape[2] > 0 and packed.scopes[mode, child, 0] != END
        if switched:
            locate(packed, mode, child, columns, 0, cells[:size])
        if packed.levels[child]:
            for i in range(size):
                total[i] += numbers[cells[i]]
            continue
        width, regressors = np.uint64(packed.widths[mode, child]), packed.widths[mode, child] - WEIGHTS
        for i in range(size):
            residual[i] = columns[child, i] - _number(numbers, cells, i, width, INTERCEPT, switched)
        for place in range(regressors):
            parent = packed.regressors[mode, child, place]
            for i in range(size):
                weight = _number(numbers, cells, i, width, WEIGHTS + place, switched)
                residual[i] -= weight * columns[parent, i]
        for i in range(size):
            distance = residual[i] * _number(numbers, cells, i, width, SHARPNESS, switched)
            total[i] += _number(numbers, cells, i, width, LOG_PEAK, switched) - 0.5 * distance * distance
        if not robust:
            continue
        for i in range(size):
            precision[child, i] = _number(numbers, cells, i, width, SHARPNESS, switched) ** 2
            slope[child, i] = residual[i] = residual[i] * precision[child, i]
        for place in range(regressors):
            parent = packed.regressors[mode, child, place]
            for i in range(size):
                weight = _number(numbers, cells, i, width, WEIGHTS + place, switched)
                slope[parent, i] -= weight * residual[i]
                precision[parent, i] += (weight * _number(numbers, cells, i, width, SHARPNESS, switched)) ** 2


@inlined
def _number(numbers: Floats, cells: Cells, i: int, width: np.uint64, column: int, switched: bool) -> float:
    return float(numbers[cells[i] * width + np.uint64(column)] if switched else numbers[np.uint64(column)])


@lean
def _weigh_outliers(
    packed: Packed, size: int, wild: Floats, slope: Floats, precision: Floats, top: Floats, odds: Floats
) -> None:
    """The density with some reading wild, over the clean density, as odds * exp(top)."""
    for i in range(size):
        top[i] = odds[i] = 0.0
    for variable in range(len(packed.levels)):
        if not packed.levels[variable]:
            for i in range(size):
                variance = 1 / precision[variable, i]
                excess = 0.5 * slope[variable, i] * slope[variable, i] * variance
                slope[variable, i], precision[variable, i] = excess, variance
                top[i] = excess if excess > top[i] else top[i]
    for variable in range(len(packed.levels)):
        if not packed.levels[variable]:
            for i in range(size):
                width = np.sqrt(2 * np.pi * precision[variable, i])
                odds[i] += wild[variable, i] * width * decay(slope[variable, i] - top[i])


@lean
def fill_complete_rows(
    packed: Packed, values: Floats, out: Floats, doubt: Flags, left: Flags, lanes: Floats, cells: Cells
) -> None:
    """Write log p(row | mode) to `out` (N, K), and flag in `left` the rows for which that is not right.

    Unless it is empty, `doubt` (K, N) flags where a wild reading is more likely than not.
    `lanes` (4D + 4, BLOCK) and `cells` (BLOCK,) are scratch space.
    """
    count = len(packed.levels)
    total, residual, top, odds, rest = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4:]
    columns, wild = rest[:count], rest[count : 2 * count]
    slope, precision = rest[2 * count : 3 * count], rest[3 * count :]
    clean_rate, all_seen = 1.0, 0.0
    for variable in range(count):
        if packed.levels[variable]:
            all_seen += np.log(1 - packed.outliers[RATE, variable])
        else:
            clean_rate -= packed.outliers[RATE, variable]
    robust = clean_rate < 1
    for first in range(0, len(values), BLOCK):
        size = min(BLOCK, len(values) - first)
        block = out[first : first + size]
        _load(packed, values, first, size, columns, left)
        if _all(left[first : first + size]):
            continue
        for variable in range(count if robust else 0):
            for i in range(size):
                wild[variable, i] = wild_density(packed.outliers, variable, columns[variable, i])
        for mode in range(len(packed.order)):
            for i in range(size):
                total[i] = all_seen
            _add_nodes(packed, mode, columns, size, cells, total, residual, slope, precision, robust)
            if robust:
                _weigh_outliers(packed, size, wild, slope, precision, top, odds)
                for i in range(size):
                    residual[i] = odds[i] + clean_rate * decay(-top[i])
                for i in range(size):
                    left[first + i] |= swamps(top[i], total[i])
                    total[i] += top[i] + np.log(residual[i])
                for i in range(size if doubt.size else 0):
                    doubt[mode, first + i] = 2 * odds[i] > residual[i]
            for i in range(size):
                block[i, mode] = total[i] if IMPOSSIBLE < total[i] < np.inf else IMPOSSIBLE
