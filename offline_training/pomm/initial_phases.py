"""A first draft of phases: each mode split by how far through its life the machine is."""

import numpy as np

from modewatch.models.records import Flags, Floats, Ints
from modewatch.offline_training.pomm.moves import UNSEEN, PackedMoves
from modewatch.offline_training.pomm.paths import Prior
from modewatch.offline_training.pomm.phit import PommDraft, normalised

_NEIGHBOUR_SHARE = 0.02
_FINEST = 50


def initial_phases(
    histories: PackedMoves, progress: Floats, prior: Prior, stages: int, size: int
) -> PommDraft:
    """Count the moves among the `size` most used pairs of a mode and a stage of `progress` (T,).

    Adding one state at a time cannot find this: where modes alternate, remembering age takes a new state in
    every block at once.
    """
    seen = histories.modes != UNSEEN
    stage = np.minimum(progress * stages, stages - 1).astype(np.int64)
    cells = np.where(seen, histories.modes * stages + stage, 0)
    use = np.bincount(cells, histories.spans * seen, prior.modes * stages).reshape(prior.modes, stages)
    letters, stages_kept, state_of = _keep_cells(use.astype(np.float64), size)
    states = state_of[cells]

    moves, entries = prior.counts(letters)
    spans, layers = histories.spans, histories.layers
    inner = np.flatnonzero((layers >= 0) & seen)
    np.add.at(moves, (states[inner - 1], layers[inner], states[inner]), 1)
    np.add.at(moves, (states[inner], np.zeros_like(inner), states[inner]), spans[inner] - 1)
    np.add.at(entries, (layers[layers < 0], states[layers < 0]), 1)
    last = np.flatnonzero(~seen)
    np.add.at(moves, (states[last - 1], layers[last]), normalised(entries)[-1])
    # EM cannot raise a move from next to nothing, so open those between neighbouring stages.
    near = normalised(np.exp(-np.abs(stages_kept[:, None] - stages_kept)) * (letters[:, None] == letters))
    leaving = moves[:, 0] * (1 - np.eye(len(letters)))
    # Counted per life and not per change of mode, or a restless machine would soon forget its age.
    slips = _NEIGHBOUR_SHARE * np.minimum(leaving.sum(axis=1, keepdims=True), 2 * (layers > 0).sum())
    moves[:, 0] += slips * normalised(leaving) @ near
    return PommDraft(letters, normalised(moves), normalised(entries))


def life_used(histories: PackedMoves, marked: Flags) -> Floats:
    """(T,) the share of the time between marks that has passed: stages of steady wear."""
    age, remaining, _ = _whole_lives(histories, marked)
    return age / (age + remaining)


def nearness(histories: PackedMoves, marked: Flags) -> Floats:
    """(T,) from 0 to 1 in stages that shorten towards the mark: a fault at any age, with warning."""
    _, remaining, life = _whole_lives(histories, marked)
    near: Floats = np.clip(1 - np.log1p(remaining * _FINEST / life) / np.log1p(_FINEST), 0, 1)
    return near


def _whole_lives(histories: PackedMoves, marked: Flags) -> tuple[Floats, Floats, float]:
    """Each move's age and remaining time, and the mean life. An unseen part counts as half a mean life."""
    positions = histories.positions(marked)
    life = float(histories.spans.sum()) / max(int(marked.sum()), 1)
    return (
        positions.age + life / 2 * ~positions.opened,
        positions.remaining + life / 2 * ~positions.closed,
        life,
    )


def _keep_cells(use: Floats, size: int) -> tuple[Ints, Ints, Ints]:
    """Each kept cell's mode and stage, and for every cell the nearest kept one of its mode."""
    modes, stages = use.shape
    priority = use.copy()
    priority[np.arange(modes), use.argmax(axis=1)] = np.inf
    best = np.argsort(-priority, axis=None, kind="stable")[:size]
    letters, stages_kept = np.divmod(np.sort(best[priority.flat[best] > 0]), stages)
    mode_of, stage_of = np.divmod(np.arange(use.size)[:, None], stages)
    return (
        letters,
        stages_kept,
        (np.abs(stage_of - stages_kept) + stages * (mode_of != letters)).argmin(axis=1),
    )
