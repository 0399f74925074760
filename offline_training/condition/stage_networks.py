"""EM for a chain that runs one way: from healthy, along one path for each kind, to its maintenance."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from modewatch.models.hmm.inference import smooth_rows
from modewatch.models.hmm.model import Hmm, Lag
from modewatch.models.records import Flags, Floats, Ints
from modewatch.offline_training.modes import em
from modewatch.offline_training.modes.batches import Batch, Batches
from modewatch.offline_training.modes.drafts import Draft
from modewatch.offline_training.modes.growth import GROWING
from modewatch.offline_training.modes.networks.estimation import plain_numbers
from modewatch.offline_training.modes.networks.units import Units
from modewatch.offline_training.modes.sequences import Slices

_ROUNDS, _SEARCHES = 8, (1, 4)
_WRONG_END = 1e-4
"""The chance that maintenance comes anywhere but at the end of its path."""
_REACH, _TOO_EARLY = 0.25, -2.0
"""The last stage is expected within this share of a life from the end, the one before within twice that, and
so on but for the first. Each step further off costs this many nats, or a stage could last most of a life."""
_LEAK = 0.01
"""How often in a path's time the chain may move against its order, as after a repair that nobody logged."""


class Paths(NamedTuple):
    """Sequences of residuals, with a first guess at each step's state."""

    values: Floats
    """With their lags."""
    lags: tuple[Lag, ...]
    slices: Slices
    guess: Ints
    left: Floats
    """For each step, the share of a life that is known to remain."""
    ending: Ints
    """For each slice, the path whose maintenance ended it, or -1."""
    kinds: int
    """The number of paths."""
    stages: int
    """On each path. State 0 is healthy, and the paths follow it one after another."""
    steps: float
    """The length of a path, as guessed."""
    recovers: bool
    """Whether a machine may leave a path without maintenance."""


def fit_stage_networks(paths: Paths) -> Hmm:
    states, levels = 1 + paths.stages * paths.kinds, (0,) * (paths.values.shape[1] - len(paths.lags))
    units = Units.of(levels, paths.values[paths.slices.rows], paths.lags)
    batch = Batch.of(paths.values, paths.slices, units)
    draft = Draft.plain(
        units, [plain_numbers(units.levels, batch.values, units.floor)] * states, outliers=True
    )
    occupancy = np.eye(states)[paths.guess[paths.slices.rows]] + 1e-3 / states
    moves = occupancy[:-1].T @ occupancy[1:]
    ended = paths.ending >= 0
    endings = np.zeros(occupancy.shape)
    if not paths.recovers:
        reach = _REACH * np.tile([np.inf, *range(paths.stages - 1, 0, -1)], paths.kinds)
        endings[:, 1:] = _TOO_EARLY * (paths.left[paths.slices.rows, None] > reach)
    endings[batch.offsets[1:][ended] - 1] = np.log(_WRONG_END)
    endings[batch.offsets[1:][ended] - 1, paths.stages * (paths.ending[ended] + 1)] = 0.0
    for done in range(_ROUNDS):
        doubt = np.zeros((states, len(batch.values)), np.bool_)
        emitted = em.emit(draft.packed, batch, doubt)
        if done:
            occupancy, moves, _ = smooth_rows(
                draft.starts[batch.entry],
                draft.transition,
                emitted[batch.rows] + endings,
                np.arange(len(batch.rows)),
                batch.offsets,
            )
        if done in _SEARCHES:
            structures = em.best_structures(draft, Batches.single(batch), "asymmetric", GROWING)
            rewired = draft.with_networks([(structure, np.empty(0)) for structure in structures])
        else:
            rewired = draft
        totals = em.count(draft, batch, _expectation(batch, occupancy[:, :states], doubt), rewired.packed)
        draft = em.maximise(rewired, totals, units.floor)
        draft = replace(draft, transition=_ordered(moves[:states, :states], paths))
    return draft.finished(units)


def _expectation(batch: Batch, occupancy: Floats, doubt: Flags) -> em.Expectation:
    weights = np.empty(doubt.shape)
    weights[:, batch.rows] = occupancy.T
    starts = np.array([1 - batch.entry, batch.entry], float) @ occupancy[batch.offsets[:-1]]
    return em.Expectation(0.0, starts, np.eye(len(doubt)), weights * batch.read, doubt)


def _ordered(moves: Floats, paths: Paths) -> Floats:
    """Transitions that stay, go one further, or cross to another path that has come as far."""
    rank = np.append(0, 1 + np.tile(np.arange(paths.stages), paths.kinds))
    onward = rank - rank[:, None]
    counts = np.where(
        (onward == 0) | (onward == 1) | (paths.recovers & ((rank == 0) | (rank == 0)[:, None])), moves, 0.0
    ) + np.eye(len(rank))
    transition = counts / counts.sum(axis=1, keepdims=True) + _LEAK / paths.steps / len(rank)
    result: Floats = transition / transition.sum(axis=1, keepdims=True)
    return result
