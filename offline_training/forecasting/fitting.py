"""Adding the forecasts to a model of modes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from modewatch.models.chain import Chain
from modewatch.models.compiled import in_parallel
from modewatch.models.errors import InputError
from modewatch.models.forecast.laws import Forecasts, Target
from modewatch.models.records import Floats
from modewatch.models.summary import Validation
from modewatch.models.tracking.means import Signals
from modewatch.offline_training.forecasting.course import Aim, Course
from modewatch.offline_training.forecasting.examples import Examples, Itinerary
from modewatch.offline_training.forecasting.targets import Fitted, Phases, TargetFit
from modewatch.offline_training.forecasting.trend.signals import candidate_signals
from modewatch.offline_training.forecasting.validation.folds import Fold
from modewatch.offline_training.pomm.phases import fit_phases


class Fit(NamedTuple):
    forecasts: Forecasts
    validation: tuple[Validation, ...]
    notes: list[str]
    examples: Examples


def fit_forecasts(course: Course, aims: Mapping[int | None, Aim], progress: Callable[[str], None]) -> Fit:
    """`aims` holds the headline under None."""
    model, choice = course.model, course.choice
    if choice == "phases" and model.layout.interval:
        raise InputError(
            "a log of intervals has no steps between maintenance to split into phases. Use --forecaster auto."
        )
    itinerary = Itinerary(model, course.events, course.columns, course.life, course.seed)
    chain = None
    if choice in ("auto", "phases") and not model.layout.interval:
        progress("Splitting the modes into phases")
        chain = fit_phases(model.chain, course.spells, seed=course.seed)
    progress("Following the machines through the log")
    signals, examples, headline = _choose_signals(course, itinerary, chain)

    def refit(fold: Fold) -> tuple[Chain, Floats]:
        # From nothing, since starting at the whole log's phases would leak the held-out lives.
        refitted = fit_phases(course.chain_for(fold), course.spells_for(fold), seed=course.seed)
        return refitted, itinerary.collect(None, refitted).outlook.phase_belief

    phases = Phases(chain, cache(lambda: in_parallel(refit, course.folds))) if chain else None
    targets: dict[int | None, Target] = {}
    fits: dict[int | None, Fitted] = {}
    # The headline comes last: it bounds its kinds' risks, so it must use the sensors if any of them does.
    for key in sorted(aims, key=lambda key: key is None):
        progress(f"Trying forecasters for {aims[key].title} on {course.folding}")
        if key is None:
            helped = any(fits[kind].sensors_help for kind in course.headline.ends if kind in fits)
            targets[key], fits[key] = headline.fit(phases, helped or None)
        else:
            targets[key], fits[key] = TargetFit(course, aims[key], examples, signals).fit(phases)
    blends = [blend for target in targets.values() for blend in (target.whole, target.partial)]
    averaging = any(blend.trend and blend.trend.sees_means(len(model.kinds)) for blend in blends)
    forecasts = Forecasts(
        tick=course.tick,
        end=float(course.grid[-1]),
        between_readings=course.ticks.between_readings,
        pace=course.pace,
        signals=signals if averaging else None,
        phases=chain if any("phases" in blend.shares for blend in blends) else None,
        headline=targets[None],
        kinds={kind: target for kind, target in targets.items() if kind is not None},
    )
    notes = [
        f"The sensors add nothing to the times since maintenance in forecasting {aim.title}, "
        "so that forecast uses those times alone."
        for key, aim in aims.items()
        if not fits[key].sensors_help
    ]
    return Fit(forecasts, tuple(fits[key].validation for key in aims), notes, examples)


def _choose_signals(
    course: Course, itinerary: Itinerary, phases: Chain | None
) -> tuple[Signals | None, Examples, TargetFit]:
    """The running means that serve the headline best, with their examples."""
    model = course.model
    candidates: Sequence[Signals | None] = [None]
    if course.choice in ("auto", "trend"):
        candidates = candidate_signals(
            model.layout, model.sensors, course.readings, course.occupancy, course.life
        )
    options = []
    for signals in candidates:
        examples = itinerary.collect(signals, phases)
        options.append((signals, examples, TargetFit(course, course.headline, examples, signals)))
    return options[0] if len(options) == 1 else max(options, key=lambda option: option[2].first_score())
