"""The symmetric HMMs that simulate a categorical HMM-A (section 3.3.3)."""

from graphlib import CycleError
from itertools import product

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.hmm import graphs
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.model import LARGEST_TABLE, Hmm, Network, ProbabilityTable
from modewatch.models.records import Floats

MOST_STATES = 2048


def as_shared(hmm: Hmm) -> Hmm:
    """The same law, with one graph for all modes (Proposition 3.1).

    That graph is the union of theirs. If their arcs disagree in direction, it is fully connected.
    """
    _require_categorical(hmm)
    variables = range(len(hmm.levels))
    structure = tuple(
        tuple(sorted({parent for network in hmm.networks for parent in network.nodes[child].parents}))
        for child in variables
    )
    try:
        graphs.parents_first(structure)
    except CycleError:
        structure = tuple(tuple(range(child)) for child in variables)
    if graphs.largest_table(hmm.levels, structure) > LARGEST_TABLE:
        raise InputError(
            f"A shared graph would need a table of over {LARGEST_TABLE:,} cells. Use fewer sensors."
        )
    nodes: list[list[ProbabilityTable]] = [[] for _ in hmm.networks]
    for child, parents in enumerate(structure):
        joint = _joint(hmm, (*parents, child))[1].reshape(hmm.modes, -1, hmm.levels[child])
        # Any row will do for values of the parents that cannot occur.
        joint[joint.sum(axis=2) == 0] = 1
        for own, table in zip(nodes, joint / joint.sum(axis=2, keepdims=True), strict=True):
            own.append(ProbabilityTable(parents=parents, probabilities=table))
    return hmm.model_copy(update={"networks": tuple(Network(nodes=tuple(own)) for own in nodes)})


def as_independent(hmm: Hmm) -> Hmm:
    """The same law with no arcs: a state for each mode and each row that it can emit (Proposition 3.2)."""
    _require_categorical(hmm)
    variables = tuple(range(len(hmm.levels)))
    if hmm.modes * graphs.cells(hmm.levels, variables) > MOST_STATES:
        raise InputError(f"Independent emissions would need over {MOST_STATES:,} states. Use fewer sensors.")
    rows, joint = _joint(hmm, variables)
    mode, row = np.nonzero(joint)

    def always(values: Floats) -> Network:
        tables = (np.eye(level)[[int(value)]] for level, value in zip(hmm.levels, values, strict=True))
        return Network(nodes=tuple(ProbabilityTable(parents=(), probabilities=table) for table in tables))

    return Hmm(
        levels=hmm.levels,
        start=hmm.start[mode] * joint[mode, row],
        transition=hmm.transition[mode][:, mode] * joint[mode, row],
        networks=tuple(always(values) for values in rows[row]),
        outliers=hmm.outliers,
    )


def _joint(hmm: Hmm, variables: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Every joint value of some variables as rows (C, D), and its probability in each mode (K, C)."""
    rows = np.full((graphs.cells(hmm.levels, variables), len(hmm.levels)), np.nan)
    rows[:, variables] = list(product(*(range(hmm.levels[variable]) for variable in variables)))
    return rows, np.exp(Emissions(hmm.model_copy(update={"outliers": None})).log_likelihoods(rows).T)


def _require_categorical(hmm: Hmm) -> None:
    if hmm.lags:
        raise InputError("A model with lags cannot be converted. Learn one without them.")
    if not all(hmm.levels):
        raise InputError("Only a model whose sensors are all categorical can be converted.")
