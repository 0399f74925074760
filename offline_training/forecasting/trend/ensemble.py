"""Choosing, on held-out data, the few networks whose averaged outputs make the `trend` forecaster."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from modewatch.models.compiled import in_parallel
from modewatch.models.forecast.trend import Trend, mixtures, network_outputs
from modewatch.models.records import Floats, Ints
from modewatch.models.stages.means import BASELINE, LONG, ROWS
from modewatch.offline_training.forecasting.trend.bank_weights import mode_mixtures
from modewatch.offline_training.forecasting.trend.inputs import Inputs, View
from modewatch.offline_training.forecasting.trend.network import Schedule, fit_network
from modewatch.offline_training.forecasting.validation.folds import everything
from modewatch.offline_training.forecasting.validation.scores import likelihood
from modewatch.offline_training.forecasting.validation.trials import HeldOut, Trial

MEMBERS = 4
_MOST_SCORED = 6000
_USUAL_EVENTS = 100
"""The designs' decay is for this many events. Fewer hold the weights back more, and more hold them less."""


class Design(NamedTuple):
    view: View
    decay: float
    noise: float


_ALL = tuple(range(ROWS))
_DRIFT = Design(View(_ALL, slow=True), decay=0.015, noise=0.05)
_FINE_DRIFT = Design(View(_ALL, slow=True, whiten=True), decay=0.003, noise=0.0)
_BROAD = Design(View(_ALL[:BASELINE]), decay=0.015, noise=0.0)
_PENALISED = Design(View(_ALL), decay=0.05, noise=0.1)
_RECENT = Design(View(_ALL[:LONG], every_age=False), decay=0.3, noise=0.1)
_GUARDED_DRIFT = Design(View(_ALL, every_age=False, slow=True), decay=0.1, noise=0.1)


def designs(scarce: bool, thorough: bool) -> tuple[Design, ...]:
    """Flexible networks on a few directions suit steady wear. Scarce events need strong penalties."""
    if scarce:
        return (_RECENT, _GUARDED_DRIFT, _RECENT._replace(decay=1.0), _DRIFT)[: 4 if thorough else 2]
    return (_DRIFT, _BROAD, _FINE_DRIFT, _PENALISED, _RECENT)[: 5 if thorough else 2]


def times_alone(scarce: bool) -> Design:
    return Design(View((), every_age=not scarce), decay=0.03 if scarce else 0.01, noise=0.0)


class Ensemble(NamedTuple):
    members: tuple[Design, ...]
    confidence: float
    held_out: HeldOut


class EnsembleSelector:
    def __init__(
        self, trial: Trial, prepare: Callable[[View], Inputs], life: float, events: int, seed: int
    ) -> None:
        self._trial, self._prepare, self._life, self._seed = trial, cache(prepare), life, seed
        self._decay_factor = (_USUAL_EVENTS / max(events, 1)) ** (1.0 if events < _USUAL_EVENTS else 0.5)
        self._updates = int(np.clip(min(len(trial.time) // 3, 1000 + 40 * events), 600, 5000))
        self._outputs = cache(self._try)

    def select(self, candidates: Sequence[Design]) -> Ensemble:
        """Add members one by one, each time of the design that helps most. A design may repeat."""
        stride = 1 + len(self._trial.tested) // _MOST_SCORED
        members: list[Design] = []
        confidence = 1.0
        for _ in range(MEMBERS if len(candidates) > 1 else 1):
            if len(members) < 2:
                scored = [(self._calibrate([*members, design], stride), design) for design in candidates]
                (_, confidence), best = min(scored, key=lambda pair: pair[0])
            else:
                best = min(candidates, key=lambda design: self._loss([*members, design], stride)(confidence))
            members.append(best)
        confidence = self._calibrate(members, stride)[1]
        weights = self._weights(self._averaged(members, 1), confidence)
        return Ensemble(tuple(members), confidence, HeldOut(weights, [self._trial.bank_table] * len(weights)))

    def fit(self, ensemble: Ensemble) -> Trend:
        """The ensemble's networks, fitted to all rows and set side by side as one."""
        rows, outcome = self._trial.training(everything(len(self._trial.folds[0].cut)))
        prior, members = self._prior(outcome), (ensemble.members * MEMBERS)[:MEMBERS]
        fits = in_parallel(
            lambda member: self._fit(members[member], rows, outcome, prior, 100 + member), range(MEMBERS)
        )
        hidden = [
            self._prepare(design.view).unfold(weights)
            for design, (weights, _) in zip(members, fits, strict=True)
        ]
        biases = np.sum([output[-1] for _, output in fits], axis=0)
        output = np.vstack([*(output[:-1] for _, output in fits), biases]) / MEMBERS
        return Trend(
            life=self._life,
            hidden=_shortened(np.hstack(hidden)),
            output=_shortened(output),
            prior=prior,
            confidence=ensemble.confidence,
        )

    @cached_property
    def _folds(self) -> list[tuple[Ints, Ints, Floats]]:
        """Each fold's training rows, their outcomes, and the prior over the laws."""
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
        schedule = Schedule(self._updates, design.decay * self._decay_factor, design.noise * inputs.noisy)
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

    def _averaged(self, members: Sequence[Design], stride: int) -> list[Floats]:
        folds = zip(*map(self._outputs, members), strict=True)
        return [np.mean([outputs[::stride] for outputs in fold], axis=0) for fold in folds]

    def _weights(self, outputs: list[Floats], confidence: float) -> list[Floats]:
        return [
            mixtures(rows, prior, confidence) for rows, (*_, prior) in zip(outputs, self._folds, strict=True)
        ]

    def _loss(self, members: Sequence[Design], stride: int) -> Callable[[float], float]:
        """The held-out outcomes' negative log-likelihood, as a function of the confidence."""
        outcome = np.concatenate([self._trial.outcome[rows[::stride]] for rows in self._trial.tests])
        outputs, likelihoods = self._averaged(members, stride), self._trial.bank_likelihoods

        def loss(confidence: float) -> float:
            weights = np.concatenate(self._weights(outputs, confidence))
            return -float(np.log(likelihood(weights, likelihoods, outcome)).sum())

        return loss

    def _calibrate(self, members: Sequence[Design], stride: int) -> tuple[float, float]:
        """The least loss, and the confidence that gives it."""
        best = minimize_scalar(
            self._loss(members, stride), bounds=(0.05, 1.6), method="bounded", options={"xatol": 0.03}
        )
        return float(best.fun), float(best.x)


def _shortened(weights: Floats) -> Floats:
    """Six decimals are more than the fit knows, and halve the model file."""
    return np.round(weights, 6)
