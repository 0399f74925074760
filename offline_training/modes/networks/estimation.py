"""The networks' numbers from weighted complete rows: tally each family, then solve it."""

import numpy as np

from modewatch.models.compiled import exact, kernel
from modewatch.models.hmm.blocks import locate
from modewatch.models.hmm.packing import (
    END,
    INTERCEPT,
    LOG_PEAK,
    LOG_ROOT_TAU,
    SHARPNESS,
    WEIGHTS,
    Packed,
)
from modewatch.models.records import Floats, Ints

NEGLIGIBLE = 1e-7
"""A row with less weight than this in a mode need not be counted there."""
ROWS_PER_COEFFICIENT = 4
"""With fewer rows a regression fits noise, and its variance collapses."""
_BLOCK = 512
_RIDGE = 1e-12


def table_cells(packed: Packed) -> Ints:
    """(K, D) how many values each variable's scope has."""
    scopes = packed.scopes[:, : len(packed.levels)]
    cells: Ints = np.where(scopes == END, 1, packed.levels[scopes]).prod(axis=2)
    return cells


def empty_tallies(packed: Packed) -> Floats:
    """(K, D, _) room for each family's counts or, for each value of its scope, its matrix of moments."""
    sizes = table_cells(packed) * np.where(packed.levels > 0, 1, (packed.widths - 1) ** 2)
    return np.zeros((*sizes.shape, sizes.max()))


@exact
def tally(packed: Packed, first_mode: int, columns: Floats, weights: Floats, tallies: Floats) -> None:
    """Add rows, given as columns (D + 1, M), to the tallies. `weights` is (_, M), from `first_mode` on."""
    count = len(packed.levels)
    pooled = np.zeros((len(weights), count + 1, count + 1))
    members, wanted = _families(packed)
    cells, active, weighted = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32), np.empty(_BLOCK)
    for first in range(0, columns.shape[1], _BLOCK):
        size = min(_BLOCK, columns.shape[1] - first)
        for mode in range(first_mode, first_mode + len(weights)):
            weight, found = weights[mode - first_mode, first:], 0
            for i in range(size):
                found += weight[i] > NEGLIGIBLE
            if not found:
                continue
            _add_moments(columns, first, weight[:size], wanted[mode], weighted, pooled[mode - first_mode])
            if not packed.scopes.shape[2]:
                continue
            found, ones = 0, columns[count, first:]
            for i in range(size):
                active[found], weighted[i] = i, weight[i] * ones[i]
                found += weight[i] > NEGLIGIBLE
            for child in range(count):
                if packed.scopes[mode, child, 0] == END:
                    continue
                locate(packed, mode, child, columns, first, cells[:size])
                into, side = tallies[mode, child], packed.widths[mode, child] - 1
                if packed.levels[child]:
                    for place in range(found):
                        into[cells[active[place]]] += weighted[active[place]]
                    continue
                for a in range(side):
                    one = columns[members[mode, child, a], first:]
                    for b in range(a + 1):
                        other, entry = columns[members[mode, child, b], first:], into[a * side + b :]
                        for place in range(found):
                            at = active[place]
                            entry[cells[at] * np.uint64(side * side)] += weight[at] * one[at] * other[at]
    for mode in range(first_mode, first_mode + len(weights)):
        for child in range(count):
            if not packed.scopes.shape[2] or packed.scopes[mode, child, 0] == END:
                family, side = members[mode, child], packed.widths[mode, child] - 1
                for a in range(side):
                    for b in range(a + 1):
                        high, low = max(family[a], family[b]), min(family[a], family[b])
                        tallies[mode, child, a * side + b] += pooled[mode - first_mode, high, low]


@exact
def _families(packed: Packed) -> tuple[Ints, Ints]:
    """Each regression's columns (the ones, its parents, itself), and the pairs that unswitched ones need."""
    modes, count = packed.widths.shape
    members = np.zeros((modes, count, packed.regressors.shape[2] + 2), np.int64)
    wanted = np.zeros((modes, count + 1, count + 1), np.int64)
    for mode in range(modes):
        for child in range(count):
            family, side = members[mode, child], packed.widths[mode, child] - 1
            for a in range(side):
                family[a] = (
                    count if a == 0 else child if a == side - 1 else packed.regressors[mode, child, a - 1]
                )
                if not packed.scopes.shape[2] or packed.scopes[mode, child, 0] == END:
                    for b in range(a + 1):
                        wanted[mode, max(family[a], family[b]), min(family[a], family[b])] = 1
    return members, wanted


@kernel
def _add_moments(
    columns: Floats, first: int, weight: Floats, wanted: Ints, scratch: Floats, into: Floats
) -> None:
    for high in range(len(columns)):
        if not wanted[high, high]:
            continue
        # Storing and summing in one loop would make its rounding depend on where the arrays lie.
        one = columns[high, first:]
        for i in range(len(weight)):
            scratch[i] = weight[i] * one[i]
        for low in range(high + 1):
            if wanted[high, low]:
                other, total = columns[low, first:], 0.0
                for i in range(len(weight)):
                    total += scratch[i] * other[i]
                into[high, low] += total


@exact
def regress(moments: Floats, floor: float, out: Floats) -> float:
    """Fit one regression for each of C lower triangles of moments (C, side, side), into out (C, side + 1).

    A value of the categorical parents with too few rows gets the fit to all the rows together.
    Returns the log-likelihood of the rows.
    """
    side = moments.shape[1]
    pooled, work, total = np.zeros((side, side)), np.empty((side, side)), 0.0
    for own in moments:
        for a in range(side):
            for b in range(a + 1):
                pooled[a, b] += own[a, b]
    for cell in range(len(moments)):
        own, row = moments[cell], out[cell]
        source = own if own[0, 0] >= ROWS_PER_COEFFICIENT * side else pooled
        _solve(source, work, row[INTERCEPT:])
        # With no rows at all this is a standard normal.
        variance = (_squared_error(source, row[INTERCEPT:]) + _RIDGE) / (source[0, 0] + _RIDGE)
        row[SHARPNESS] = 1 / np.sqrt(max(variance, floor))
        row[LOG_PEAK] = np.log(row[SHARPNESS]) - LOG_ROOT_TAU
        total += own[0, 0] * row[LOG_PEAK] - 0.5 * row[SHARPNESS] ** 2 * _squared_error(own, row[INTERCEPT:])
    return total


@exact
def _solve(moments: Floats, work: Floats, coefficients: Floats) -> None:
    """Least squares by Cholesky's method. A parent that the others determine gets no weight."""
    last = len(coefficients)
    for a in range(last + 1):
        for b in range(min(a + 1, last)):
            entry = moments[a, b]
            for c in range(b):
                entry -= work[a, c] * work[b, c]
            if a > b:
                work[a, b] = entry / work[b, b]
            else:
                work[a, a] = (
                    np.sqrt(entry) if entry > _RIDGE * (moments[a, a] + moments[0, 0] + 1) else np.inf
                )
    for a in range(last - 1, -1, -1):
        entry = work[last, a]
        for b in range(a + 1, last):
            entry -= work[b, a] * coefficients[b]
        coefficients[a] = entry / work[a, a]


@exact
def _squared_error(moments: Floats, coefficients: Floats) -> float:
    last = len(coefficients)
    total = moments[last, last]
    for a in range(last):
        total += coefficients[a] * (coefficients[a] * moments[a, a] - 2 * moments[last, a])
        for b in range(a):
            total += 2 * coefficients[a] * coefficients[b] * moments[a, b]
    return float(max(total, 0.0))


@exact
def estimate(packed: Packed, cells: Ints, tallies: Floats, floor: Floats) -> Floats:
    """The numbers that the tallies call for. Each row of a table gets one extra count, spread evenly."""
    numbers = np.zeros(packed.numbers.shape)
    for mode in range(len(numbers)):
        for child in range(len(floor)):
            level, size, width = packed.levels[child], cells[mode, child], packed.widths[mode, child]
            counts, out = tallies[mode, child], numbers[mode, packed.offsets[mode, child] :]
            if not level:
                moments = counts[: size * (width - 1) ** 2].reshape(size, width - 1, width - 1)
                regress(moments, floor[child], out[: size * width].reshape(size, width))
                continue
            for row in range(0, size, level):
                total = 1.0
                for at in range(row, row + level):
                    total += counts[at]
                for at in range(row, row + level):
                    out[at] = np.log((counts[at] + 1 / level) / total)
    return numbers


def plain_numbers(levels: tuple[int, ...], values: Floats, floor: Floats) -> Floats:
    """The numbers of a network with no arcs that roughly fits some rows, whatever outliers they hold."""
    numbers: list[float] = []
    for level, column, least in zip(levels, values.T, floor, strict=True):
        readings = column[~np.isnan(column)]
        if level:
            counts = np.bincount(readings.astype(np.int64), minlength=level) + 1 / level
            numbers.extend(np.log(counts / counts.sum()))
            continue
        low, middle, high = np.quantile(readings, [0.05, 0.5, 0.95]) if len(readings) > 1 else (-1, 0, 1)
        row = np.empty(WEIGHTS)
        row[SHARPNESS] = 1 / max((high - low) / 2, np.sqrt(least))
        row[LOG_PEAK], row[INTERCEPT] = np.log(row[SHARPNESS]) - LOG_ROOT_TAU, middle
        numbers.extend(row)
    return np.array(numbers)
