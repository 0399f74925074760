"""The networks as flat arrays, which is how kernels read them and EM rewrites them.

A network is a product of factors over categorical variables. With D variables, factor v is variable v's own
table or regression, factor D + v is the message left by summing v out, and factor 2D is the density of all
the continuous variables. Each factor waits in the bucket of its first variable to be summed out, or in
bucket D if it has none.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import inlined
from modewatch.models.hmm import graphs
from modewatch.models.hmm.model import Hmm, Lag, Network, Outliers, ProbabilityTable, Regression
from modewatch.models.records import Floats, Ints

END = -1
"""Ends a list of variables or factors."""
LOG_PEAK, SHARPNESS, INTERCEPT, WEIGHTS = range(4)
"""A regression's row of numbers: its log density at the mean, 1 / deviation, then the coefficients."""
RATE, CENTRE, SPREAD = range(3)
LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)
IMPOSSIBLE = -1e30
"""Stands for log 0, so that likelihoods and their sums stay finite."""


class Packed(NamedTuple):
    levels: Ints
    """(D,)"""
    order: Ints
    """(K, D) the categorical variables in the order they are summed out, then the others, parents first."""
    scopes: Ints
    """(K, 2D + 1, _) the categorical variables that index each factor."""
    regressors: Ints
    """(K, D, _) each variable's continuous parents."""
    widths: Ints
    """(K, D) how many numbers a variable has for each value of its scope."""
    offsets: Ints
    """(K, 2D + 2) where a factor starts: the first D in `numbers`, the rest in a workspace. Then its size."""
    buckets: Ints
    """(K, D + 1, _) the factors in each bucket."""
    numbers: Floats
    """(K, _) log probabilities, and regressions' rows."""
    outliers: Floats
    """(3, D) rates, centres and spreads. The rates are zero in a model without outliers, and for lags."""
    scored: int
    """How many variables come before the lags, which count among the D here."""


@inlined
def cell(scopes: Ints, mode: int, factor: int, levels: Ints, codes: Ints) -> int:
    """The position of the variables' present values among all the values of a factor's scope."""
    index = 0
    for place in range(scopes.shape[2]):
        variable = scopes[mode, factor, place]
        if variable == END:
            break
        index = index * levels[variable] + codes[variable]
    return index


def _padded(lists: Sequence[Sequence[int]]) -> Ints:
    array = np.full((len(lists), max(map(len, lists), default=0)), END)
    for row, items in zip(array, lists, strict=True):
        row[: len(items)] = items
    return array


def _stacked(arrays: Sequence[Ints]) -> Ints:
    """Single modes' arrays as one, with their lists padded to the longest."""
    stack = np.full((len(arrays), arrays[0].shape[1], max(array.shape[2] for array in arrays)), END)
    for layer, array in zip(stack, arrays, strict=True):
        layer[:, : array.shape[2]] = array[0]
    return stack


@lru_cache(maxsize=512)
def _lay_out_mode(levels: graphs.Levels, structure: graphs.Structure) -> Packed:
    """One network. Its numbers have their shape but take no memory, since the result is cached."""
    count = len(levels)
    separators = graphs.elimination(levels, structure)
    scopes = [graphs.categorical(levels, (*parents, child)) for child, parents in enumerate(structure)]
    scopes += [separators.get(variable, ()) for variable in range(count)]
    scopes.append(graphs.switches(levels, structure))
    turn = {variable: place for place, variable in enumerate(separators)}
    buckets: list[list[int]] = [[] for _ in range(count + 1)]
    for factor in (*separators, *(count + variable for variable in separators), 2 * count):
        buckets[min(scopes[factor], key=turn.__getitem__, default=count)].append(factor)
    regressors = [graphs.continuous(levels, parents) for parents in structure]
    widths = np.array([1 if levels[v] else WEIGHTS + len(regressors[v]) for v in range(count)], np.int64)
    sizes = np.array([graphs.cells(levels, scope) for scope in scopes])
    own = np.cumsum([0, *sizes[:count] * widths])
    offsets = np.concatenate([own[:-1], np.cumsum([0, *sizes[count:]])])
    order = np.array([*separators, *graphs.continuous(levels, graphs.parents_first(structure))], np.int64)
    return Packed(
        levels=np.array(levels, np.int64),
        order=order[None],
        scopes=_padded(scopes)[None],
        regressors=_padded(regressors)[None],
        widths=widths[None],
        offsets=offsets[None],
        buckets=_padded(buckets)[None],
        numbers=np.broadcast_to(0.0, (1, own[-1])),
        outliers=np.zeros((3, count)),
        scored=count,
    )


def lay_out(
    levels: graphs.Levels, structures: Sequence[graphs.Structure], outliers: Floats, scored: int
) -> Packed:
    """Networks with these arcs, their numbers yet to be filled in."""
    modes = [_lay_out_mode(levels, structure) for structure in structures]
    return Packed(
        levels=np.array(levels, np.int64),
        order=np.concatenate([mode.order for mode in modes]),
        scopes=_stacked([mode.scopes for mode in modes]),
        regressors=_stacked([mode.regressors for mode in modes]),
        widths=np.concatenate([mode.widths for mode in modes]),
        offsets=np.concatenate([mode.offsets for mode in modes]),
        buckets=_stacked([mode.buckets for mode in modes]),
        numbers=np.zeros((len(modes), max(mode.numbers.size for mode in modes))),
        outliers=outliers,
        scored=scored,
    )


def _rows(packed: Packed, mode: int, child: int, parents: tuple[int, ...]) -> Floats:
    """A view of one variable's numbers, a row for each value of its categorical parents."""
    rows = graphs.cells(tuple(packed.levels), parents)
    width = packed.levels[child] or packed.widths[mode, child]
    return packed.numbers[mode, packed.offsets[mode, child] :][: rows * width].reshape(rows, width)


def pack(hmm: Hmm) -> Packed:
    levels, scored = hmm.row_levels, len(hmm.levels)
    outliers = np.zeros((3, len(levels)))
    outliers[SPREAD, scored:] = 1
    if hmm.outliers is not None:
        outliers[:, :scored] = hmm.outliers.rate, hmm.outliers.centre, hmm.outliers.spread
    packed = lay_out(levels, [network.structure for network in hmm.networks], outliers, scored)
    for mode, network in enumerate(hmm.networks):
        for child, node in enumerate(network.nodes):
            rows = _rows(packed, mode, child, node.parents)
            if isinstance(node, ProbabilityTable):
                rows[:] = IMPOSSIBLE
                np.log(node.probabilities, out=rows, where=node.probabilities > 0)
            else:
                rows[:, LOG_PEAK] = -np.log(node.deviation) - LOG_ROOT_TAU
                rows[:, SHARPNESS] = 1 / node.deviation
                rows[:, INTERCEPT] = node.intercept
                rows[:, WEIGHTS:] = node.weights
    return packed


def unpack(
    packed: Packed,
    structures: Sequence[graphs.Structure],
    start: Floats,
    transition: Floats,
    lags: tuple[Lag, ...],
) -> Hmm:
    def node(mode: int, child: int, parents: tuple[int, ...]) -> ProbabilityTable | Regression:
        rows = _rows(packed, mode, child, parents)
        if packed.levels[child]:
            return ProbabilityTable(parents=parents, probabilities=np.exp(rows))
        return Regression(
            parents=parents,
            intercept=rows[:, INTERCEPT],
            weights=rows[:, WEIGHTS:],
            deviation=1 / rows[:, SHARPNESS],
        )

    rate, centre, spread = packed.outliers[:, : packed.scored]
    return Hmm(
        levels=tuple(packed.levels[: packed.scored].tolist()),
        start=start,
        transition=transition,
        networks=tuple(
            Network(nodes=tuple(node(mode, child, parents) for child, parents in enumerate(structure)))
            for mode, structure in enumerate(structures)
        ),
        outliers=Outliers(rate=rate, centre=centre, spread=spread) if rate.any() else None,
        lags=lags,
    )
