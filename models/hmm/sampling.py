"""Draw sequences from a model, and draw models at random."""

from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import kernel
from modewatch.models.hmm import graphs
from modewatch.models.hmm.model import Hmm, Network, ProbabilityTable, Regression
from modewatch.models.records import Floats, Ints


class Sample(NamedTuple):
    values: Floats
    """(N, D)"""
    modes: Ints
    """(N,) the mode behind each row."""
    offsets: Ints
    """(S + 1,)"""


def sample(hmm: Hmm, sequences: int, length: int, random: np.random.Generator) -> Sample:
    """Sequences of equal length, with no faulty sensor among them."""
    draws = random.random((sequences, length))
    modes = _walk(np.cumsum(hmm.start), np.cumsum(hmm.transition, axis=1), draws).ravel()
    values, lagged = np.empty((len(modes), len(hmm.levels))), [lag.variable for lag in hmm.lags]
    # With lags a step waits for the one before. Without them, all are drawn at once.
    stride = length if lagged else 1
    for step in range(stride):
        for mode, network in enumerate(hmm.networks):
            rows = step + stride * np.flatnonzero(modes[step::stride] == mode)
            given = values[rows - 1][:, lagged] if step else np.empty((len(rows), 0))
            values[rows] = _draw_rows(hmm.row_levels, network, given, random)[:, : len(hmm.levels)]
    return Sample(values, modes, np.arange(sequences + 1) * length)


def random_hmm(levels: graphs.Levels, modes: int, random: np.random.Generator, *, degree: int = 3) -> Hmm:
    """A model as in section 3.5.2 of the paper.

    Every distribution is flat Dirichlet, and each network is uniform among the acyclic graphs in which no
    variable has more than `degree` arcs. The paper has no continuous variables: here their intercepts are
    standard normal, weights uniform on (-1, 1) and deviations uniform on (0.5, 1.5).
    """
    networks = []
    for _ in range(modes):
        structure = random_structure(levels, degree, random)
        nodes = (_random_node(levels, child, parents, random) for child, parents in enumerate(structure))
        networks.append(Network(nodes=tuple(nodes)))
    start, *transition = random.dirichlet(np.ones(modes), modes + 1)
    return Hmm(levels=levels, start=start, transition=np.array(transition), networks=tuple(networks))


def random_structure(levels: graphs.Levels, degree: int, random: np.random.Generator) -> graphs.Structure:
    """Toggle random arcs where that is allowed: the walk is symmetric, so it settles on the uniform law."""
    count = len(levels)
    parents: list[set[int]] = [set() for _ in levels]
    arcs = [0] * count
    for parent, child in random.integers(count, size=(30 * count**2 if degree else 0, 2)).tolist():
        if parent in parents[child]:
            change = -1
        elif (
            max(arcs[parent], arcs[child]) < degree
            and (levels[parent] or not levels[child])
            and not _descends(parents, parent, child)
        ):
            change = 1
        else:
            continue
        parents[child] ^= {parent}
        arcs[parent] += change
        arcs[child] += change
    return tuple(tuple(sorted(each)) for each in parents)


def _descends(parents: list[set[int]], variable: int, ancestor: int) -> bool:
    generation = {variable}
    while generation and ancestor not in generation:
        generation = {parent for member in generation for parent in parents[member]}
    return bool(generation)


def _random_node(
    levels: graphs.Levels, child: int, parents: tuple[int, ...], random: np.random.Generator
) -> ProbabilityTable | Regression:
    rows = graphs.cells(levels, parents)
    if levels[child]:
        return ProbabilityTable(parents=parents, probabilities=random.dirichlet(np.ones(levels[child]), rows))
    return Regression(
        parents=parents,
        intercept=random.normal(size=rows),
        weights=random.uniform(-1, 1, (rows, len(graphs.continuous(levels, parents)))),
        deviation=random.uniform(0.5, 1.5, rows),
    )


def _draw_rows(levels: graphs.Levels, network: Network, given: Floats, random: np.random.Generator) -> Floats:
    """A row for each of `given`, which holds the last variables' values."""
    count, drawn = len(given), len(levels) - given.shape[1]
    values = np.hstack([np.empty((count, drawn)), given])
    for child in graphs.parents_first(network.structure):
        if child >= drawn:
            continue
        node, row = network.nodes[child], np.zeros(count, np.int64)
        for parent in graphs.categorical(levels, node.parents):
            row = row * levels[parent] + values[:, parent].astype(np.int64)
        if isinstance(node, ProbabilityTable):
            bounds = np.cumsum(node.probabilities, axis=1)[row, :-1]
            values[:, child] = (random.random((count, 1)) >= bounds).sum(axis=1)
        else:
            regressors = values[:, list(graphs.continuous(levels, node.parents))]
            mean = node.intercept[row] + (node.weights[row] * regressors).sum(axis=1)
            values[:, child] = random.normal(mean, node.deviation[row])
    return values


@kernel
def _walk(start_bounds: Floats, transition_bounds: Floats, draws: Floats) -> Ints:
    modes = np.zeros(draws.shape, np.int64)
    for sequence in range(draws.shape[0]):
        bounds = start_bounds
        for step in range(draws.shape[1]):
            for mode in range(len(bounds) - 1):
                modes[sequence, step] += draws[sequence, step] >= bounds[mode]
            bounds = transition_bounds[modes[sequence, step]]
    return modes
