"""How each forecaster is fitted. `models/tracking/methods.py` holds how each one forecasts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.compiled import in_parallel
from modewatch.models.errors import InputError
from modewatch.models.forecast.age import AgeLaw, age_weights
from modewatch.models.forecast.laws import Blend, Method
from modewatch.models.forecast.table import maintenance_table
from modewatch.models.forecast.trend import time_inputs
from modewatch.models.records import Floats
from modewatch.offline_training.forecasting.age_law import fit_age_law
from modewatch.offline_training.forecasting.data import ForecastData
from modewatch.offline_training.forecasting.examples import ExampleSampler, TrackerStages
from modewatch.offline_training.forecasting.situations import Situation, TargetData
from modewatch.offline_training.forecasting.trend.bank_weights import mode_mixtures
from modewatch.offline_training.forecasting.trend.ensemble import (
    Design,
    EnsembleSelector,
    designs,
    times_alone,
)
from modewatch.offline_training.forecasting.trend.inputs import Inputs
from modewatch.offline_training.forecasting.trend.signals import candidate_signals
from modewatch.offline_training.forecasting.validation.folds import Fold, everything
from modewatch.offline_training.forecasting.validation.trials import HeldOut
from modewatch.offline_training.pomm.phases import fit_phases

RecordFields: TypeAlias = dict[str, Any]
"""Fields of one of the model file's records, by name. The record validates them."""


class Candidate(NamedTuple):
    """A forecaster as it fared in one situation."""

    held_out: HeldOut
    blend_fields: Callable[[], RecordFields] = dict
    """Its part of the `Blend`, fitted to all examples. Called only if it earns a share."""


class Fitter(ABC):
    """Fits one forecaster. One is made for each training, so what all targets share is fitted once.

    Only `try_out` is required. The other methods are in the order in which training calls them.
    """

    in_sensor_test: ClassVar[bool] = True
    """False if its gain over age alone would be no evidence that the sensors help."""

    def __init__(self, data: ForecastData, sampler: ExampleSampler) -> None:
        self._data, self._sampler = data, sampler

    @classmethod
    def applies(cls, data: ForecastData) -> bool:
        """Whether to try it on this log. It takes a share only if --forecaster allows that."""
        return True

    def add_stages(self, stages: TrackerStages, progress: Callable[[str], None]) -> list[TrackerStages]:
        """The tracker's stages with those that it needs, in each of the ways that are worth trying."""
        return [stages]

    def rate_stages(self, situation: Situation) -> float:
        """How well the stages behind these examples serve it, as a held-out log-likelihood."""
        return 0.0

    def preview(self, situation: Situation) -> HeldOut | None:
        """Quick and too good forecasts, if `try_out` is slow. It is dropped unless these earn a share."""
        return None

    @abstractmethod
    def try_out(self, situation: Situation) -> Candidate:
        """Fit to each fold's training examples, and forecast its test examples."""

    def try_without_sensors(self, situation: Situation) -> Candidate | None:
        """The same from the times since maintenance alone, if it can."""
        return None

    def target_fields(self, situation: Situation) -> RecordFields:
        """Its part of the `Target`, given the main situation."""
        return {}

    def shared_fields(self, stages: TrackerStages, blends: Sequence[Blend]) -> RecordFields:
        """Its part of the `Forecasts`, given all the model's blends."""
        return {}

    def _chain_table(self, chain: Chain, target: TargetData) -> Floats:
        steps = self._data.grid / self._data.scales.pace
        return maintenance_table(chain, target.spec.ends, target.spec.censors, steps)

    @property
    def _whole_log(self) -> Fold:
        return everything(len(self._data.log.bounds.born))


class AgeFitter(Fitter):
    def try_out(self, situation: Situation) -> Candidate:
        target, data = situation.target, self._data
        outlook = target.examples.outlook
        age = data.model.layout.rows.age(outlook.age(target.spec.clock)) / data.tick
        watched = outlook.watched / data.tick
        laws = [self._law(target, fold) for fold in data.folds]
        weights = [
            age_weights(law.ages, age[rows], watched[rows])
            for law, rows in zip(laws, situation.tests, strict=True)
        ]
        return Candidate(HeldOut(weights, [law.table(data.grid) for law in laws]))

    def try_without_sensors(self, situation: Situation) -> Candidate:
        return self.try_out(situation)

    def target_fields(self, situation: Situation) -> RecordFields:
        return {"age": self._law(situation.target, self._whole_log)}

    def _law(self, target: TargetData, fold: Fold) -> AgeLaw:
        lives = self._data.log.follow_up.lives_before(target.lives, fold.cut)
        return fit_age_law(lives, target.spec.clock, self._data.scales.ticks)


class ChainFitter(Fitter):
    """A chain with no kinds of maintenance has no exits, so each mode gets a law of the next interval."""

    def try_out(self, situation: Situation) -> Candidate:
        data, belief = self._data, situation.target.examples.outlook.belief
        if data.model.kinds:
            tables = [self._chain_table(data.chain_for(fold), situation.target) for fold in data.folds]
        else:
            tables = [
                self._next_interval(situation, fold) @ situation.trial.bank_table for fold in data.folds
            ]
        return Candidate(HeldOut([belief[rows] for rows in situation.tests], tables))

    def target_fields(self, situation: Situation) -> RecordFields:
        if self._data.model.kinds:
            return {}
        return {"next_interval": self._next_interval(situation, self._whole_log)}

    def _next_interval(self, situation: Situation, fold: Fold) -> Floats:
        known, outcome = situation.trial.training(fold)
        belief = situation.target.examples.outlook.belief[situation.rows[known]]
        return mode_mixtures(belief, outcome, situation.trial.bank_likelihoods)


class PhasesFitter(Fitter):
    # Phases count a life's steps, so they can beat age alone with sensors that say nothing.
    in_sensor_test = False

    @classmethod
    def applies(cls, data: ForecastData) -> bool:
        if data.choice == "phases" and not data.model.kinds:
            raise InputError(
                "a log of intervals has no steps between maintenance to split into phases. "
                "Use --forecaster auto."
            )
        return data.choice in ("auto", "phases") and bool(data.model.kinds)

    def add_stages(self, stages: TrackerStages, progress: Callable[[str], None]) -> list[TrackerStages]:
        progress("Splitting the modes into phases")
        return [stages._replace(phases=self._chain)]

    def preview(self, situation: Situation) -> HeldOut:
        of_whole_log = self._chain, situation.target.examples.outlook.phase_belief
        return self._held_out(situation, [of_whole_log] * len(self._data.folds))

    def try_out(self, situation: Situation) -> Candidate:
        return Candidate(self._held_out(situation, self._of_folds))

    def shared_fields(self, stages: TrackerStages, blends: Sequence[Blend]) -> RecordFields:
        return {"phases": stages.phases} if any("phases" in blend.shares for blend in blends) else {}

    @cached_property
    def _chain(self) -> Chain:
        return fit_phases(self._data.model.chain, self._data.mode_sequences, seed=self._data.seed)

    @cached_property
    def _of_folds(self) -> list[tuple[Chain, Floats]]:
        """Each fold's phases, and its belief in them at each example."""
        data = self._data

        def refit(fold: Fold) -> tuple[Chain, Floats]:
            # From nothing, since starting at the whole log's phases would leak the held-out lives.
            chain = fit_phases(data.chain_for(fold), data.mode_sequences_for(fold), seed=data.seed)
            return chain, self._sampler.collect(TrackerStages(phases=chain)).outlook.phase_belief

        return in_parallel(refit, data.folds)

    def _held_out(self, situation: Situation, folds: list[tuple[Chain, Floats]]) -> HeldOut:
        weights = [belief[rows] for (_, belief), rows in zip(folds, situation.tests, strict=True)]
        return HeldOut(weights, [self._chain_table(chain, situation.target) for chain, _ in folds])


class TrendFitter(Fitter):
    def __init__(self, data: ForecastData, sampler: ExampleSampler) -> None:
        super().__init__(data, sampler)
        # A selector keeps the networks that it has tried, and their large inputs go with the situation.
        self._selectors: WeakKeyDictionary[Situation, EnsembleSelector] = WeakKeyDictionary()

    @classmethod
    def applies(cls, data: ForecastData) -> bool:
        return data.choice in ("auto", "trend")

    def add_stages(self, stages: TrackerStages, progress: Callable[[str], None]) -> list[TrackerStages]:
        data, log = self._data, self._data.log
        found = candidate_signals(
            log.layout, log.sensors, log.sequences.readings, data.occupancy, data.scales.life
        )
        return [stages._replace(signals=signals) for signals in found]

    def rate_stages(self, situation: Situation) -> float:
        first = self._try(situation, designs(situation.target.scarce, thorough=False)[:1])
        return float(np.log(situation.trial.likelihood(first.held_out)).mean())

    def try_out(self, situation: Situation) -> Candidate:
        target = situation.target
        return self._try(situation, designs(target.scarce, thorough=situation.main and not target.spec.name))

    def try_without_sensors(self, situation: Situation) -> Candidate:
        return self._try(situation, [times_alone(situation.target.scarce)])

    def shared_fields(self, stages: TrackerStages, blends: Sequence[Blend]) -> RecordFields:
        kinds = len(self._data.model.kinds)
        averaging = any(blend.trend and blend.trend.sees_means(kinds) for blend in blends)
        return {"signals": stages.signals} if averaging else {}

    def _try(self, situation: Situation, candidates: Sequence[Design]) -> Candidate:
        selector, target = self._selector(situation), situation.target
        ensemble = selector.select(candidates)
        if not target.rare:
            # The final networks see more lives than a fold's did, which makes them surer. But a spread
            # measured on few lives is too narrow for the next, as with Student's t.
            factor = 1.1 * (target.events + 1) / (target.events + 7)
            ensemble = ensemble._replace(confidence=ensemble.confidence * factor)
        return Candidate(ensemble.held_out, lambda: {"trend": selector.fit(ensemble)})

    def _selector(self, situation: Situation) -> EnsembleSelector:
        if situation not in self._selectors:
            data, target = self._data, situation.target
            outlook, signals = target.examples.outlook.take(situation.rows), target.examples.stages.signals
            assert signals
            times = time_inputs(outlook, target.spec.clock, data.model.clock.step, data.scales.life)
            prepare = partial(Inputs, outlook, times, signals)
            self._selectors[situation] = EnsembleSelector(
                situation.trial, prepare, data.scales.life, target.events, data.seed
            )
        return self._selectors[situation]


FITTERS: Mapping[Method, type[Fitter]] = {
    "age": AgeFitter,
    "chain": ChainFitter,
    "trend": TrendFitter,
    "phases": PhasesFitter,
}
"""In the order in which their scores are shown."""
