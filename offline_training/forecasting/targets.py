"""Fitting one forecast, the headline or a kind's: trying each forecaster, then blending them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from modewatch.models.forecast.laws import Blend, Method, Target
from modewatch.models.summary import Validation
from modewatch.offline_training.forecasting.data import ForecastData
from modewatch.offline_training.forecasting.fitters import Candidate, Fitter
from modewatch.offline_training.forecasting.situations import Situation
from modewatch.offline_training.forecasting.validation.blending import BlendFitter
from modewatch.offline_training.forecasting.validation.scores import paired_gain

_LEAST_GAIN = 0.02
"""In nats per observed passage: what the sensors must add, however sure the gain is."""
_LEAST_PREVIEW_SHARE = 0.15

Candidates: TypeAlias = dict[Method, Candidate]


class FittedTarget(NamedTuple):
    target: Target
    uses_sensors: bool
    validation: Validation
    """Of the main situation."""


class TargetFitter:
    def __init__(self, data: ForecastData, fitters: Mapping[Method, Fitter]) -> None:
        self._data, self._fitters = data, fitters

    def fit(self, situations: Sequence[Situation], *, test_sensors: bool) -> FittedTarget:
        """With `test_sensors`, the sensors are used only if they clearly help in the main situation."""
        main, target = situations[0], situations[0].target
        tried = self._with_sensors(main)
        by_times = self._without_sensors(main) if test_sensors else {}
        uses_sensors = not test_sensors or _clearly_better(main, tried, by_times)
        usable = self._with_the_rest(main, tried) if uses_sensors else by_times
        whole = partial = self._blend(main, usable)
        for other in situations[1:]:
            if uses_sensors:
                partial = self._blend(other, self._with_the_rest(other, self._with_sensors(other)))
            else:
                partial = self._blend(other, self._without_sensors(other))
        record = Target(
            ends=target.spec.ends,
            censors=target.spec.censors,
            reach=target.reach,
            bank=target.bank,
            whole=whole,
            partial=partial,
            **{name: value for f in self._fitters.values() for name, value in f.target_fields(main).items()},
        )
        validation = _blend_fitter(main, tried | usable).validation(
            whole.shares, target.spec.name, target.events, self._data.folds_in_words
        )
        return FittedTarget(record, uses_sensors, validation)

    def _with_sensors(self, situation: Situation) -> Candidates:
        tried: Candidates = {}
        for method, fitter in self._fitters.items():
            if fitter.in_sensor_test:
                tried |= self._try(method, situation, tried)
        return tried

    def _with_the_rest(self, situation: Situation, tried: Candidates) -> Candidates:
        for method, fitter in self._fitters.items():
            if not fitter.in_sensor_test:
                tried = tried | self._try(method, situation, tried)
        return tried

    def _without_sensors(self, situation: Situation) -> Candidates:
        tried = {method: fitter.try_without_sensors(situation) for method, fitter in self._fitters.items()}
        return {method: candidate for method, candidate in tried.items() if candidate}

    def _try(self, method: Method, situation: Situation, rivals: Candidates) -> Candidates:
        """The forecaster's candidate, or none if its preview shows that it is not worth fitting."""
        fitter = self._fitters[method]
        if method != self._data.choice and (preview := fitter.preview(situation)):
            shares = _blend_fitter(situation, rivals | {method: Candidate(preview)}).shares()
            if shares.get(method, 0.0) <= _LEAST_PREVIEW_SHARE:
                return {}
        return {method: fitter.try_out(situation)}

    def _blend(self, situation: Situation, candidates: Candidates) -> Blend:
        if (choice := self._data.choice) != "auto":
            candidates = {choice: candidates[choice]}
        # A few events cannot show how badly a sharp forecast may miss.
        shares = _blend_fitter(situation, candidates).shares(doubt=1 / (situation.target.events + 1))
        fields = {
            name: value for method in shares for name, value in candidates[method].blend_fields().items()
        }
        return Blend(shares=shares, **fields)


def _clearly_better(situation: Situation, candidates: Candidates, rivals: Candidates) -> bool:
    trial = situation.trial
    ours, theirs = (_blend_fitter(situation, side).best() for side in (candidates, rivals))
    gain, error = paired_gain(ours, theirs, trial.clusters)
    return gain > max(error, _LEAST_GAIN * trial.observed_share)


def _blend_fitter(situation: Situation, candidates: Candidates) -> BlendFitter:
    return BlendFitter(situation.trial, {method: found.held_out for method, found in candidates.items()})
