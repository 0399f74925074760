"""Choosing, on held-out data, the few networks whose averaged outputs make the `trend` forecaster."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from modewatch.models.compiled import in_parallel
from modewatch.models.forecast.trend import Trend, mixtures, network_outputs
from modewatch.models.records import Floats, Ints
from modewatch.offline_training.forecasting.scores import likelihood
from modewatch.offline_training.forecasting.trend.inputs import Inputs, View
from modewatch.offline_training.forecasting.trend.network import Schedule, fit_network
from modewatch.offline_training.forecasting.trend.phase_weights import mode_mixtures
from modewatch.offline_training.forecasting.validation.trials import HeldOut, Trial

SEATS = 4
_WIDTH = 16
_MOST_SCORED = 6000
_EVENTS_FOR_FULL_DECAY = 150
"""With more events than this, the weights are held back less."""


class Design(NamedTuple):
    view: View
    decay: float
    noise: float


DESIGNS = (
    Design(View(slow=True), decay=0.015, noise=0.05),
    Design(View(slow=True, whiten=True), decay=0.003, noise=0.0),
    Design(View(baseline=False), decay=0.015, noise=0.0),
    Design(View(), decay=0.05, noise=0.1),
)
"""From supple networks on a few directions, for steady wear, to stiff ones on everything, for few events."""
TIMES_ALONE = Design(View(means=False), decay=0.01, noise=0.0)


class Committee(NamedTuple):
    seats: tuple[Design, ...]
    confidence: float
    held_out: HeldOut


class Election:
    def __init__(
        self, trial: Trial, prepare: Callable[[View], Inputs], life: float, events: int, seed: int
    ) -> None:
        self._trial, self._prepare, self._life, self._seed = trial, cache(prepare), life, seed
        self._looseness = min(1.0, _EVENTS_FOR_FULL_DECAY / max(events, 1)) ** 0.5
        self._updates = int(np.clip(len(trial.time) // 3, 600, 5000))
        self._outputs = cache(self._try)

    def elect(self, designs: Sequence[Design]) -> Committee:
        """Fill the seats one by one with the design that helps most. A design may take several."""
        stride = 1 + len(self._trial.tested) // _MOST_SCORED
        seats: list[Design] = []
        for _ in range(SEATS if len(set(designs)) > 1 else 1):
            seats.append(
                min(dict.fromkeys(designs), key=lambda design: self._calibrate([*seats, design], stride)[1])
            )
        confidence = self._calibrate(seats, stride)[0]
        tables = [self._trial.bank_table] * len(self._folds)
        return Committee(
            tuple(seats), confidence, HeldOut(self._weights(self._averaged(seats, 1), confidence), tables)
        )

    def fit(self, committee: Committee) -> Trend:
        """The committee's networks, fitted to all rows and set side by side as one."""
        rows, outcome = np.arange(len(self._trial.time)), self._trial.outcome
        prior, seats = self._prior(outcome), (committee.seats * SEATS)[:SEATS]
        fits = in_parallel(
            lambda seat: self._fit(seats[seat], rows, outcome, prior, 100 + seat), range(SEATS)
        )
        hidden = [
            self._prepare(design.view).unfold(weights)
            for design, (weights, _) in zip(seats, fits, strict=True)
        ]
        biases = np.sum([output[-1] for _, output in fits], axis=0)
        return Trend(
            life=self._life,
            hidden=np.hstack(hidden),
            output=np.vstack([*(output[:-1] for _, output in fits), biases]) / SEATS,
            prior=prior,
            confidence=committee.confidence,
        )

    @cached_property
    def _folds(self) -> list[tuple[Ints, Ints, Floats]]:
        """Each fold's training rows, their outcomes, and the prior over the phases."""
        return [
            (rows, outcome, self._prior(outcome))
            for rows, outcome in map(self._trial.training, self._trial.folds)
        ]

    def _prior(self, outcome: Ints) -> Floats:
        prior: Floats = np.log(
            mode_mixtures(np.ones((len(outcome), 1)), outcome, self._trial.bank_likelihoods)[0]
        )
        return prior

    def _fit(
        self, design: Design, rows: Ints, outcome: Ints, prior: Floats, draw: int
    ) -> tuple[Floats, Floats]:
        inputs = self._prepare(design.view)
        schedule = Schedule(
            _WIDTH, self._updates, design.decay * self._looseness, design.noise * inputs.noisy
        )
        return fit_network(
            inputs.values, rows, outcome, self._trial.bank_likelihoods, prior, schedule, (self._seed, draw)
        )

    def _try(self, design: Design) -> list[Floats]:
        """The design's outputs at each fold's test rows."""
        values, folds, tests = self._prepare(design.view).values, self._folds, self._trial.tests

        def fold(index: int) -> Floats:
            tested = values[tests[index]].astype(np.float64)
            return network_outputs(
                *self._fit(design, *folds[index], index), tested, np.empty((len(tested), 0))
            )

        return in_parallel(fold, range(len(folds)))

    def _averaged(self, seats: Sequence[Design], stride: int) -> list[Floats]:
        folds = zip(*map(self._outputs, seats), strict=True)
        return [np.mean([outputs[::stride] for outputs in fold], axis=0) for fold in folds]

    def _weights(self, outputs: list[Floats], confidence: float) -> list[Floats]:
        return [
            mixtures(rows, prior, confidence) for rows, (*_, prior) in zip(outputs, self._folds, strict=True)
        ]

    def _calibrate(self, seats: Sequence[Design], stride: int) -> tuple[float, float]:
        """The confidence under which the held-out outcomes are most likely, and the loss that remains."""
        outcome = np.concatenate([self._trial.outcome[rows[::stride]] for rows in self._trial.tests])
        outputs = self._averaged(seats, stride)

        def loss(logarithm: float) -> float:
            weights = np.concatenate(self._weights(outputs, np.exp(logarithm)))
            return -float(np.log(likelihood(weights, self._trial.bank_likelihoods, outcome)).sum())

        best = minimize_scalar(loss, bounds=(-2.5, 0.5), method="bounded", options={"xatol": 0.05})
        return float(np.exp(best.x)), float(best.fun)
