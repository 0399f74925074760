"""Passage tables: each row is a law P(T > t) on a grid of whole ticks. Forecasts mix the rows."""

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.compiled import exact, inlined, kernel
from modewatch.models.records import Flags, Floats

_GROWTH = 1.05
_NEGLIGIBLE = 1e-12
QUANTILES = (0.05, 0.5, 0.95)
_UNKNOWN_SHARE = 0.05
"""A mean is withheld when more than this share of it comes from times that the data never reached."""


def make_grid(end: float) -> Floats:
    """0, 1, 2, ... and then 5% apart, up to `end` at least. Survival is linear between grid points."""
    grid = [0.0]
    while grid[-1] < end:
        grid.append(max(grid[-1] + 1, float(np.floor(grid[-1] * _GROWTH))))
    return np.array(grid)


def absorbing_table(moves: Floats, grid: Floats, lead: int = 1) -> Floats:
    """(P, G) survival from each state of an absorbing chain: the row sums of `moves` to the power t + lead.

    `moves` lacks the mass that is absorbed. With a lead of 1, absorption in the first move is T = 0.
    """
    table = np.empty((len(moves), len(grid)))
    survival, done = np.ones(len(moves)), -lead
    for column, time in enumerate(grid.astype(np.int64).tolist()):
        survival = np.linalg.matrix_power(moves, time - done) @ survival
        table[:, column], done = survival, time
    return np.minimum(table, 1.0)


def _maintenance_moves(chain: Chain, ends: tuple[int, ...], censors: tuple[int, ...]) -> Floats:
    """One step of the chain, absorbed by the kinds in `ends`. Other kinds reset it, or are left undone."""
    resetting = [kind for kind in range(chain.exits.shape[1]) if kind not in ends + censors]
    moves = (1 - chain.exits[:, [*ends, *resetting]].sum(axis=1))[:, None] * chain.transition
    for kind in resetting:
        moves += chain.exits[:, kind, None] * chain.resets[kind]
    result: Floats = moves
    return result


def maintenance_table(chain: Chain, ends: tuple[int, ...], censors: tuple[int, ...], steps: Floats) -> Floats:
    """(P, G) survival of the first passage to maintenance, at these numbers of the chain's steps."""
    return absorbing_table(_maintenance_moves(chain, ends, censors), steps)


def mode_table(chain: Chain, target: int, grid: Floats) -> Floats:
    """(P, G) survival of the first passage to a mode, through any maintenance. It is 0 from that mode."""
    outside: Flags = np.array(chain.modes) != target
    return absorbing_table(_maintenance_moves(chain, (), ()) * outside, grid, lead=0) * outside[:, None]


def at(grid: Floats, ticks: float, whole: bool = True) -> Floats:
    """(G,) weights that turn a survival curve into P(T > ticks). Past the grid, its last value holds.

    `whole` says that T is a whole number of ticks.
    """
    weights = np.zeros(len(grid))
    position = float(np.interp(np.floor(ticks + 1e-9) if whole else ticks, grid, np.arange(len(grid))))
    below = min(int(position), len(grid) - 2)
    weights[below : below + 2] = 1 - (position - below), position - below
    return weights


def up_to(grid: Floats, ticks: float, whole: bool = True) -> Floats:
    """(G,) weights that turn a survival curve into E[min(T, ticks)], the area under it up to there."""
    end = np.floor(ticks + 1e-9) if whole else ticks
    widths = np.diff(grid)
    covered = np.clip(end - grid[:-1], 0, widths)
    upper = covered * (covered - whole) / 2 / widths
    weights = np.append(covered - upper, max(end - grid[-1], 0.0))
    weights[1:] += upper
    result: Floats = weights + (ticks - end) * at(grid, end)
    return result


@exact
def mix(weights: Floats, table: Floats, shares: Floats, survival: Floats) -> None:
    """Add to `survival`, (M, G), each row's share of the product of entry weights and passage table."""
    last, extents = len(table) - 1, np.zeros(len(table), np.int64)
    for law in range(len(table)):
        # Survival only falls, and a narrow law is over long before the table is.
        extents[law] = np.searchsorted(-table[law], -_NEGLIGIBLE)
    for row in range(len(weights)):
        share = shares[row]
        # Four laws at a time, because loading and storing the curve costs more than the arithmetic.
        for i in range(0, len(table), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a, b = share * weights[row, i], share * weights[row, j] * (j > i)
            c, d = share * weights[row, k] * (k > j), share * weights[row, m] * (m > k)
            if a + b + c + d > _NEGLIGIBLE:
                for column in range(max(extents[i], extents[j], extents[k], extents[m])):
                    pair = a * table[i, column] + b * table[j, column]
                    survival[row, column] += pair + (c * table[k, column] + d * table[m, column])


@inlined
def _quantile(grid: Floats, survival: Floats, level: float) -> float:
    """Where the curve, which is 1 a tick before the grid, falls to 1 - level; infinite if it never does."""
    left = 1 - level + 1e-12
    low, high = -1, len(grid)
    while high - low > 1:
        middle = (low + high) // 2
        if survival[middle] > left:
            low = middle
        else:
            high = middle
    if high == len(grid):
        return np.inf
    if low < 0:
        return float(level / (1 - survival[0]) - 1)
    share = (survival[low] - left) / (survival[low] - survival[high])
    return float(grid[low] + share * (grid[high] - grid[low]))


@kernel
def read_off(grid: Floats, survival: Floats, levels: Floats, functionals: Floats) -> tuple[Floats, Floats]:
    """Each curve's quantiles at `levels`, and its product with each row of `functionals`."""
    quantiles = np.empty((len(survival), len(levels)))
    products = np.empty((len(survival), len(functionals)))
    for row in range(len(survival)):
        for index in range(len(levels)):
            quantiles[row, index] = _quantile(grid, survival[row], levels[index])
        for index in range(len(functionals)):
            total = 0.0
            for column in range(len(grid)):
                total += survival[row, column] * functionals[index, column]
            products[row, index] = total
    return quantiles, products


def identified_mean(within_reach: Floats, overall: Floats) -> Floats:
    """The mean where nearly all of it lies within the data's reach; otherwise NaN."""
    return np.where(overall - within_reach <= _UNKNOWN_SHARE * np.maximum(overall, 1.0), overall, np.nan)
