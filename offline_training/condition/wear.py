"""Learning the stages that lead to each kind of maintenance, and keeping those that foretell it."""

from itertools import product
from typing import NamedTuple

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.compiled import in_parallel
from modewatch.models.condition.health import Wear
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.model import Hmm
from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.stages.filtering import Filter
from modewatch.models.stages.state import StateBlocks
from modewatch.offline_training.condition.data import ConditionData
from modewatch.offline_training.condition.stage_networks import Paths, fit_stage_networks
from modewatch.offline_training.histories.sequences import LogSequences
from modewatch.offline_training.modes.maintenance import fit_chain
from modewatch.offline_training.modes.sequences import Slices

_STAGE_NAMES = {4: ("early", "middle", "late", "final"), 3: ("early", "middle", "late"), 2: ("early", "late")}
_PATH_SHAPES = ((0.7, False), (0.15, False), (0.05, True))
"""A first guess at the share of a life in which wear shows, and whether it may pass by itself."""
_MOST_PATHS = 8
_MOST_STEPS = 30_000
_FEWEST_PATH_STEPS = 20
_EVENTS_TO_HOLD_OUT = 20
_MACHINES_TO_HOLD_OUT = 6
_FAR_LIKELIER, _COMMON = 2.5, 0.1
_IN_TIME = 0.9
"""The share of the steps within the warning horizon that the stages of wear should hold."""


class FittedWear(NamedTuple):
    wear: Wear
    belief: Floats
    """(N, states) P(state | readings so far)."""


class _Design(NamedTuple):
    own_baseline: bool
    share: float
    recovers: bool


class WearFitter:
    def __init__(
        self,
        data: ConditionData,
        model: Model,
        sequences: LogSequences,
        signals: Ints,
        residuals: dict[bool, Floats],
    ) -> None:
        """`residuals` are keyed by whether they are against each machine's own baseline."""
        self._data, self._model, self._signals = data, model, signals
        self._residuals = {own: values.take(signals, axis=1) for own, values in residuals.items()}
        self._bounds = sequences.bounds
        self._read = sequences.read
        last_steps = np.flatnonzero(np.diff(data.life, append=-1) != 0)
        self._failures = last_steps[data.passages.observed[last_steps]]
        events = np.bincount(data.ending[self._failures], minlength=len(model.kinds))
        self._kinds = np.sort(
            np.argsort(-events, kind="stable")[: min(np.count_nonzero(events), _MOST_PATHS)]
        )
        self._stages = max(2, 5 - len(self._kinds))
        """On each path. More kinds share the events, and get fewer."""
        at_risk = len(data.life) / max(len(self._failures), 1)
        self._life = min(at_risk, float(np.quantile(np.bincount(data.life), 0.95)))
        """In steps: the time at risk for each failure, but no longer than lives in the log are."""
        self._horizons = (self._life / 2 * model.clock.step, model.horizons.warning, model.horizons.critical)

    def fit(self, seed: int) -> FittedWear | None:
        if not len(self._signals) or not len(self._kinds):
            return None
        data, every = self._data, np.ones(len(self._data.life), np.bool_)
        folds = [(every, every)]
        if len(self._failures) >= _EVENTS_TO_HOLD_OUT:
            group = data.steps.machine if len(data.starts) >= _MACHINES_TO_HOLD_OUT else data.life
            half = (np.random.default_rng(seed).permutation(group.max() + 1) % 2 == 0)[group]
            folds = [(half, ~half), (~half, half)]

        def score(design: _Design) -> Floats:
            scores = (
                self._score(self._fit(design, trained, seed)[2], trained, tested) for trained, tested in folds
            )
            return sum(scores, np.zeros(data.life[-1] + 1))

        designs = [_Design(own, *shape) for shape, own in product(_PATH_SHAPES, self._residuals)]
        scores = np.array(in_parallel(score, designs))
        losses = scores[scores.sum(axis=1).argmax()] - scores
        # The designs run from the plainest on, and the first within one standard error of the best is taken.
        design = designs[int(np.argmax(losses.sum(axis=1) <= losses.std(axis=1) * np.sqrt(losses.shape[1])))]
        return self._named(design, *self._fit(design, every, seed))

    def _fit(self, design: _Design, rows: Flags, seed: int) -> tuple[Hmm, Chain, Floats]:
        values = self._residuals[design.own_baseline]
        paths, stride = self._paths(values, design, rows, seed)
        hmm = fit_stage_networks(paths)
        stay = np.eye(hmm.modes)
        hmm = hmm.model_copy(update={"transition": stay + (hmm.transition - stay) / stride})
        filled = np.full((len(self._read), values.shape[1]), np.nan)
        filled[self._read] = values
        chain = fit_chain(hmm, filled, self._bounds, len(self._model.kinds))[0]
        blocks, steps = StateBlocks(), self._data.steps
        stages = Filter(blocks, "wear", chain, self._model.clock.gaps_advance)
        new = steps.first & self._model.layout.run_to_failure
        states = blocks.blank(int(steps.machine.max()) + 1).rows
        return (
            hmm,
            chain,
            stages.advance(states, steps, steps.marks, new, Emissions(hmm).log_likelihoods(values))[0],
        )

    def _paths(self, values: Floats, design: _Design, rows: Flags, seed: int) -> tuple[Paths, int]:
        """A sample of the lives, and how many steps each of its own stands for."""
        data, lengths, share = self._data, np.bincount(self._data.life), design.share
        path = np.where(np.isin(data.ending, self._kinds), np.searchsorted(self._kinds, data.ending), -1)
        span = share * np.minimum(np.maximum(lengths[data.life], self._life / 2), 2 * self._life)
        nearness = (lengths[data.life] - data.age) / span
        guess = np.where(
            (path >= 0) & (nearness < 1),
            self._stages * (path + 1) - (nearness * self._stages).astype(np.int64),
            0,
        )
        stride = int(np.clip(rows.sum() / _MOST_STEPS, 1, max(share * self._life / _FEWEST_PATH_STEPS, 1)))
        kept = rows & ((lengths[data.life] - data.age) % stride == 0)
        lives, first, length = np.unique(data.life[kept], return_index=True, return_counts=True)
        ending = path[kept][first]
        # Lives that ended in maintenance are few and say most, so they come first.
        order = np.argsort(np.random.default_rng(seed).random(len(lives)) * np.where(ending >= 0, 0.2, 1.0))
        chosen = np.sort(order[: np.searchsorted(np.cumsum(length[order]), _MOST_STEPS) + 1])
        opens = ~data.steps.first[data.age == 1][lives] | self._model.layout.run_to_failure
        slices = Slices(first, length, opens, lives).take(chosen)
        steps = max(share * self._life / stride, 1.0)
        return Paths(
            values[kept],
            slices,
            guess[kept],
            ending[chosen],
            len(self._kinds),
            self._stages,
            steps,
            design.recovers,
        ), stride

    def _risks(self, belief: Floats, rows: Flags, horizon: float) -> tuple[Floats, Flags, Flags]:
        """Each state's chance of maintenance within the horizon, the outcomes, and which are known."""
        soon = self._data.within(horizon)
        known = soon | (self._data.passages.remaining > horizon)
        weights, usual = belief[rows & known], soon[known].mean() if known.any() else 1.0
        return (soon[rows & known] @ weights + usual) / (weights.sum(axis=0) + 1), soon, known

    def _score(self, belief: Floats, trained: Flags, tested: Flags) -> Floats:
        """For each life, the log-likelihood of whether maintenance followed its steps within each horizon."""
        life, total = self._data.life, np.zeros(len(belief))
        for horizon in self._horizons:
            risks, soon, known = self._risks(belief, trained, horizon)
            chances = np.clip(belief @ risks, 1e-4, 1 - 1e-4)
            total += np.log(np.where(soon, chances, 1 - chances)) * (tested & known)
        return np.bincount(life, total).astype(np.float64)

    def _wears(self, belief: Floats) -> Flags:
        """The states where maintenance is nearer than usual, and far nearer than in the safest common one.

        Of those where it is so only over half a life, no more are taken than it takes to warn in time.
        """
        shares, every = belief.mean(axis=0), np.ones(len(belief), np.bool_)
        risks, nearer = np.zeros((2, len(self._horizons), len(shares)))
        for index, horizon in enumerate(self._horizons):
            risks[index], soon, known = self._risks(belief, every, horizon)
            safest = risks[index, shares >= min(_COMMON, shares.max())].min()
            nearer[index, 1:] = risks[index, 1:] >= max(
                soon[known].mean() if known.any() else 1.0, _FAR_LIKELIER * safest
            )
        wears, warned = nearer[1:].sum(axis=0) > 0, belief[self._data.within(self._horizons[1])].sum(axis=0)
        for state in np.argsort(-risks[0], kind="stable"):
            wears[state] |= nearer[0, state] > 0 and warned[wears].sum() < _IN_TIME * warned.sum()
        return np.asarray(wears)

    def _named(self, design: _Design, hmm: Hmm, chain: Chain, belief: Floats) -> FittedWear | None:
        """The chain with its stages of wear last. Any other stage counts as healthy."""
        wears = self._wears(belief)
        if not wears.any():
            return None
        # A stage has a name when wear lies further along its path.
        later = np.logical_or.accumulate(wears[1:].reshape(-1, self._stages)[:, ::-1], axis=1)[:, ::-1]
        named = np.append(False, later) & (wears | (not design.recovers))
        order = np.lexsort((wears, named))
        names = [
            f"{_STAGE_NAMES[self._stages][stage]}, towards {self._model.kinds[self._kinds[path]].name}"
            for path, stage in (divmod(state - 1, self._stages) for state in order[named[order]])
        ]
        square = np.ix_(order, order)
        networks = tuple(hmm.networks[state] for state in order)
        reordered = {"start": hmm.start[order], "transition": hmm.transition[square], "networks": networks}
        wear = Wear(
            signals=tuple(self._signals.tolist()),
            own_baseline=design.own_baseline,
            hmm=hmm.model_copy(update=reordered),
            chain=Chain(
                modes=chain.modes,
                start=chain.start[order],
                midlife=chain.midlife[order],
                transition=chain.transition[square],
                exits=chain.exits[order],
                resets=[reset[square] for reset in chain.resets],
            ),
            stages=tuple(names),
            degrading=int(wears.sum()),
        )
        return FittedWear(wear, belief[:, order])
