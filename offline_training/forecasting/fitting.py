"""Fitting all of a model's forecasts."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from modewatch.models.forecast.laws import Forecasts
from modewatch.models.summary import Validation
from modewatch.offline_training.forecasting.data import ForecastData
from modewatch.offline_training.forecasting.examples import Examples, ExampleSampler, TrackerStages
from modewatch.offline_training.forecasting.fitters import FITTERS, Fitter
from modewatch.offline_training.forecasting.situations import Situation, TargetData
from modewatch.offline_training.forecasting.targets import FittedTarget, TargetFitter


class FittedForecasts(NamedTuple):
    forecasts: Forecasts
    validation: tuple[Validation, ...]
    notes: list[str]
    data: ForecastData
    examples: Examples


def fit_forecasts(data: ForecastData, progress: Callable[[str], None]) -> FittedForecasts:
    specs = data.log.plan.targets
    sampler = ExampleSampler(data.model, data.log.events, data.log.columns, data.scales.life, data.seed)
    fitters = {method: fitter(data, sampler) for method, fitter in FITTERS.items() if fitter.applies(data)}
    headline = _follow_log(data, sampler, fitters.values(), progress)
    examples, target_fitter = headline[0].target.examples, TargetFitter(data, fitters)
    fits: dict[int | None, FittedTarget] = {}
    # The headline comes last: it bounds its kinds' risks, so it must use the sensors if any of them does.
    for key in sorted(specs, key=lambda key: key is None):
        progress(f"Trying forecasters for {specs[key].title} on {data.folds_in_words}")
        must_use = key is None and any(fits[kind].uses_sensors for kind in data.headline.ends if kind in fits)
        fits[key] = target_fitter.fit(
            headline if key is None else TargetData(data, specs[key], examples).situations(),
            test_sensors=data.choice == "auto" and not must_use,
        )
    blends = [blend for fit in fits.values() for blend in (fit.target.whole, fit.target.partial)]
    shared = [fitter.shared_fields(examples.stages, blends) for fitter in fitters.values()]
    forecasts = Forecasts(
        tick=data.tick,
        end=float(data.grid[-1]),
        between_readings=data.scales.ticks.between_readings,
        pace=data.scales.pace,
        headline=fits[None].target,
        kinds={kind: fit.target for kind, fit in fits.items() if kind is not None},
        **{name: value for fields in shared for name, value in fields.items()},
    )
    notes = [
        f"The sensors add nothing to the times since maintenance in forecasting {spec.title}, "
        "so that forecast uses those times alone."
        for key, spec in specs.items()
        if not fits[key].uses_sensors
    ]
    return FittedForecasts(forecasts, tuple(fits[key].validation for key in specs), notes, data, examples)


def _follow_log(
    data: ForecastData, sampler: ExampleSampler, fitters: Collection[Fitter], progress: Callable[[str], None]
) -> list[Situation]:
    """The headline's situations, with examples from the tracker's stages that serve it best."""
    options = [TrackerStages()]
    for fitter in fitters:
        options = [added for stages in options for added in fitter.add_stages(stages, progress)]
    progress("Following the machines through the log")
    followed = (TargetData(data, data.headline, sampler.collect(stages)).situations() for stages in options)
    if len(options) == 1:
        return next(followed)
    return max(followed, key=lambda situations: sum(fitter.rate_stages(situations[0]) for fitter in fitters))
