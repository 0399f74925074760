"""The `phases` forecaster's chain: a POMM over the modes, fitted to their passages to maintenance."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from modewatch.models.chain import Chain
from modewatch.offline_training.histories.sequences import ModeSequences
from modewatch.offline_training.pomm.growth import Search, grow
from modewatch.offline_training.pomm.initial_phases import initial_phases, life_used, nearness
from modewatch.offline_training.pomm.moves import UNSEEN, PackedMoves, pack
from modewatch.offline_training.pomm.paths import PathEvidence, Prior
from modewatch.offline_training.pomm.phit import PhitLimits, PommDraft, normalised, pomm_phit
from modewatch.offline_training.pomm.refinement import refine

LEAST_EVENTS = 4
"""With fewer events of every kind, the shape of a life cannot be learned and the modes stay unsplit."""

_PASSAGE_WEIGHT = 12.0
_MOST_TARGET_KINDS = 4
_HOLD_OUT_EVERY = 3
# Run to convergence, EM on the paths spends the states on the modes' flicker, and forecasts get worse.
_WARM_UP = PhitLimits(6, trims=0)
_TRIAL_STEPS, _FINAL_STEPS = 20, 25
_SEARCH = Search(
    restarts=2, blocks=3, probe=PhitLimits(2, trims=0), local=PhitLimits(2, trims=0), whole=_WARM_UP
)
_MAX_ADDED = 6

# Work is counted in estimated seconds and never timed, so that results are the same on every computer.
_PASS_SECONDS = 0.028
_SEARCH_SECONDS, _SMALL_SEARCH_SECONDS, _SMALL_LOG = 3.0, 0.9, 5_000
_USUAL_MOVES, _COUNTED_MOVES = 40_000, 3_000_000
_AMPLE_EVENTS, _WANTED_EVENTS = 16, 200

_RESET_PRIOR = 2.0
_LEAST_CHANCE = 1e-9


class _Task(NamedTuple):
    prior: Prior
    target_layers: list[int]
    """The layers of the kinds whose passages are fitted."""

    @property
    def states(self) -> int:
        """32, or up to 64 where the modes are so many that they would leave no room for memory."""
        return max(32, min(2 * self.prior.modes + 8, 64), self.prior.modes)

    @property
    def seconds_per_move(self) -> float:
        return 1e-9 * (50 + 30 * len(self.target_layers) + 2 * (self.states / self.prior.modes) ** 2)


def fit_phases(chain: Chain, sequences: ModeSequences, *, seed: int) -> Chain:
    """Split the modes of a plain chain into blocks of phases."""
    if not sequences.bounds.closed_by[np.diff(sequences.bounds.offsets) > 0].any():
        return chain
    random = np.random.default_rng(seed)
    histories = pack(sequences).shuffled(random).take(slice(_COUNTED_MOVES))
    marks = np.flatnonzero(histories.layers > 0)
    events = np.bincount(histories.layers[marks])
    commonest = np.argsort(-events, kind="stable")[:_MOST_TARGET_KINDS]
    task = _Task(Prior(chain), [int(layer) for layer in commonest if events[layer] >= LEAST_EVENTS])
    if not task.target_layers:
        return chain
    wanted = max(marks[_WANTED_EVENTS] if len(marks) > _WANTED_EVENTS else _COUNTED_MOVES, _USUAL_MOVES)
    sample = histories.take(slice(min(wanted, int(_PASS_SECONDS / task.seconds_per_move))))
    if len(sample.modes) < len(histories.modes) and (sample.layers > 0).sum() < _AMPLE_EVENTS:
        # Lives so long and restless that few fit in a sample: counting all of them beats fitting those few.
        progress = life_used(histories, histories.layers > 0)
        draft = initial_phases(
            histories, progress, task.prior, max(task.states // task.prior.modes, 2), task.states
        )
    else:
        seconds = _SMALL_SEARCH_SECONDS if len(sequences.modes) < _SMALL_LOG else _SEARCH_SECONDS
        draft = _choose_structure(sample, task, seconds, random)
        draft = _Trainer(sample, task).train(draft, _FINAL_STEPS)
    return _as_chain(draft, sample, task.prior)


class _Trainer:
    def __init__(self, histories: PackedMoves, task: _Task) -> None:
        self.paths = PathEvidence(histories, task.prior, [])
        self._forecasts = PathEvidence(histories, task.prior, task.target_layers, _PASSAGE_WEIGHT)

    def train(self, draft: PommDraft, steps: int) -> PommDraft:
        return refine(pomm_phit(draft, self.paths, _WARM_UP), self._forecasts, steps)


def _choose_structure(
    histories: PackedMoves, task: _Task, seconds: float, random: np.random.Generator
) -> PommDraft:
    """Try initial drafts, then add states to the best one with room, and judge all on held-out histories."""
    held = histories.numbers % _HOLD_OUT_EVERY == 1
    taught = histories.take(~held)
    trainer = _Trainer(taught, task)
    judge = PathEvidence(histories.take(held) if held.any() else histories, task.prior, task.target_layers)
    overhead = 2e-4 * (1 + len(task.target_layers)) + 1.5e-7 * task.prior.layers * task.states**2
    pass_seconds = len(taught.modes) * task.seconds_per_move + overhead
    trials = max(int(seconds / pass_seconds / (_WARM_UP.iterations + _TRIAL_STEPS)), 3)

    def trial(draft: PommDraft) -> tuple[float, PommDraft]:
        trained = trainer.train(draft, _TRIAL_STEPS)
        return judge.forecast_score(trained), trained

    tried = [trial(draft) for draft in islice(_initial_drafts(taught, task), trials)]
    roomy = [(score, draft) for score, draft in tried if len(draft.letters) < task.states]
    if roomy:
        best = max(roomy, key=lambda scored: scored[0])[1]
        added = min(_MAX_ADDED, task.states - len(best.letters), (trials - len(tried)) // 2)
        growth = grow(pomm_phit(best, trainer.paths, _WARM_UP), trainer.paths, _SEARCH, random)
        tried += [trial(fit.draft) for fit in islice(growth, added)]
    return max(tried, key=lambda scored: scored[0])[1]


def _initial_drafts(histories: PackedMoves, task: _Task) -> Iterator[PommDraft]:
    """First drafts, the likeliest to win first: a big log has time for only some."""
    clocks = [histories.layers == layer for layer in task.target_layers]
    if len(clocks) > 1:
        clocks.insert(0, histories.layers > 0)
    even = max(task.states // task.prior.modes, 2)
    for measure, stages in ((life_used, even), (nearness, even), (life_used, 1)):
        for marked in clocks if stages > 1 else clocks[:1]:
            yield initial_phases(histories, measure(histories, marked), task.prior, stages, task.states)


def _as_chain(draft: PommDraft, histories: PackedMoves, prior: Prior) -> Chain:
    """No transition or reset is left at zero: the tracker must be able to follow any sequence of modes."""
    counts = PathEvidence(histories, prior, []).expect(draft).moves
    occupancy = counts.sum(axis=(1, 2))
    exits = draft.moves[:, 1:].sum(axis=2)
    start = draft.entries[-1]
    resets = []
    for layer in range(1, draft.moves.shape[1]):
        # A state with few events of its own borrows from what follows this kind in all the others.
        events = counts[:, layer].sum(axis=1, keepdims=True)
        own = events * normalised(draft.moves[:, layer])
        followed = ((histories.layers == layer) & (histories.modes != UNSEEN)).any()
        resets.append(
            own + _RESET_PRIOR * own.sum(axis=0) / own.sum() if followed else np.tile(start, (len(start), 1))
        )
    return Chain(
        modes=tuple(draft.letters.tolist()),
        start=start,
        midlife=occupancy / occupancy.sum(),
        transition=normalised(normalised(draft.moves[:, 0]) + _LEAST_CHANCE),
        exits=exits * (1 - _LEAST_CHANCE),
        resets=np.array([normalised(normalised(reset) + _LEAST_CHANCE) for reset in resets]),
    )
