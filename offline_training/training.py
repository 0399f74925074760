"""From a log to a model, stage by stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from modewatch.models.errors import InputError
from modewatch.models.forecast.forecaster import Forecaster
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.model_file import Horizons, Kind, Mode, Model, Severity
from modewatch.models.records import Floats
from modewatch.models.sensors import Encoder
from modewatch.models.summary import ModeProfile, PassageCurve, SensorProfile, Summary
from modewatch.offline_training.assembly import lineage, profiles, self_checks, timing
from modewatch.offline_training.assembly.kinds import Plan, plan_forecasts
from modewatch.offline_training.assembly.narrowing import Narrowed, narrow
from modewatch.offline_training.assembly.stretches import make_stretches
from modewatch.offline_training.assembly.wording import rounded
from modewatch.offline_training.forecasting.chain_fit import fit_chain
from modewatch.offline_training.forecasting.codes import code_modes
from modewatch.offline_training.forecasting.course import Choice, Course
from modewatch.offline_training.forecasting.examples import Examples
from modewatch.offline_training.forecasting.fitting import fit_forecasts
from modewatch.offline_training.forecasting.lives import Histories
from modewatch.offline_training.forecasting.validation.blending import passage_curve
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.logs.reading import match_columns, match_kinds
from modewatch.offline_training.modes.selection import LearnedModes, learn_modes
from modewatch.offline_training.modes.sequences import Sequences
from modewatch.offline_training.sensors.naming import describe_modes, match_modes

Progress = Callable[[str], None]
FEWEST_STEPS = 10
_MOST_CODES = 24
_WARNING_SHARE, _CRITICAL_SHARE = 0.15, 0.05
"""The default horizons, as shares of a typical life."""
_MOST_COMPARED = 5000


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Each field is the `modewatch train` option of that name; `earlier` is --from."""

    step: float | None = None
    modes: int | None = None
    family: str = "asymmetric"
    forecaster: Choice = "auto"
    seed: int = 0
    thorough: bool = False
    planned: Sequence[str] = ()
    keep: Sequence[str] = ()
    modes_only: bool = False
    earlier: Model | None = None


def train(log: Log, options: TrainingOptions, progress: Progress = lambda _: None) -> Model:
    # The matrices are small, so the cores are better spent on folds, and sums come out alike on any machine.
    with threadpool_limits(1):
        return _train(log, options, progress)


def _train(log: Log, options: TrainingOptions, progress: Progress) -> Model:
    progress("Gathering readings into steps")
    clock = timing.make_clock(log, options.step)
    events, first_readings = timing.admitted(log, clock)
    born = timing.births(log, clock, events, first_readings)
    histories = Histories.of(events, first_readings, born)
    planned = match_kinds(log.layout, options.planned)
    if options.modes_only:
        names = () if log.layout.interval else log.layout.kinds
        plan = Plan(
            tuple(Kind(name=name, planned=index in planned) for index, name in enumerate(names)), {}, []
        )
    else:
        plan = plan_forecasts(log.layout, histories, planned, clock.step)
    stretches = make_stretches(log.layout, clock, events, born, options.seed)
    if stretches.read.sum() < FEWEST_STEPS:
        raise InputError(
            f"the log has {stretches.read.sum()} steps of readings, and training needs {FEWEST_STEPS}. "
            "Give a longer log or a shorter --step."
        )
    narrowed = narrow(log.layout, clock, events, born, stretches, match_columns(log.layout, options.keep))
    stretches, sensors = narrowed.stretches, narrowed.sensors
    notes = [*log.notes, *narrowed.notes, *plan.notes]
    if len(events.time) < len(log.events.time):
        notes.append(
            f"{len(log.events.time) - len(events.time)} rows were left out: their times are from a wrong clock."
        )
    if len(stretches.events.time) < len(events.time):
        notes.append(
            f"The modes were learned from {len(stretches.events.time):,} rows, in blocks from all over the log."
        )

    encoded = Encoder(sensors).encode(stretches.readings)
    learned = _learn_modes(narrowed, encoded, options, progress)
    hmm = learned.hmm
    emissions = Emissions(hmm).log_likelihoods(encoded)
    chain, occupancy = fit_chain(hmm, emissions, stretches.spells(np.empty(0, np.int64)), len(plan.kinds))
    path = occupancy.argmax(axis=1)
    model = Model(
        modes=tuple(Mode(name=str(index)) for index in range(hmm.modes)),
        horizons=Horizons(warning=10 * clock.step, critical=3 * clock.step),
        kinds=plan.kinds,
        layout=narrowed.layout,
        clock=narrowed.clock,
        sensors=sensors,
        hmm=hmm,
        chain=chain,
        surprise=self_checks.fit_surprise(hmm, encoded, stretches.offsets, options.seed),
    )
    if not self_checks.gaps_advance(model, stretches.events, narrowed.columns):
        model = model.model_copy(update={"clock": model.clock.model_copy(update={"gaps_advance": False})})
        notes.append("Machines resume after a gap as they were, so gaps count as time switched off.")

    earlier = options.earlier
    severities: list[Severity] = ["ok"] * hmm.modes
    curves: list[PassageCurve | None] = [None] * hmm.modes
    summary = Summary()
    if plan.aims:
        course = Course(
            model=model,
            layout=log.layout,
            events=events,
            columns=narrowed.columns,
            histories=histories,
            headline=plan.aims[None],
            spells=stretches.spells(path),
            rows=stretches.row,
            readings=stretches.readings,
            occupancy=occupancy,
            pace=stretches.pace,
            choice=options.forecaster,
            seed=options.seed,
        )
        fit = fit_forecasts(course, plan.aims, progress)
        horizons = earlier.horizons if earlier and earlier.forecasts else _horizons(course)
        model = model.model_copy(update={"forecasts": fit.forecasts, "horizons": horizons})
        severities = profiles.severities(
            path, course.passages(stretches.row, course.headline), horizons, hmm.modes
        )
        curves = _passage_curves(model, course, fit.examples)
        summary = Summary(validation=fit.validation)
        notes += fit.notes

    inherited: list[Mode | None] = [None] * hmm.modes
    if earlier:
        before = lineage.earlier_occupancy(
            earlier, model.layout, model.clock, stretches.readings, stretches.offsets
        )
        inherited = [
            None if match is None else earlier.modes[match] for match in match_modes(before, occupancy)
        ]
        model = model.model_copy(update={"confirmation": earlier.confirmation})
        notes += [f"No mode now matches {mode.name!r}." for mode in earlier.modes if mode not in inherited]
    stays = profiles.mean_stays(path, stretches.offsets, hmm.modes) * clock.step

    def sensor_profiles(weights: Floats) -> tuple[SensorProfile, ...]:
        return profiles.profile_sensors(
            model.layout, sensors, stretches.readings, encoded, weights * stretches.read
        )

    summary = Summary(
        machines=len(log.machines),
        rows=len(events.time),
        first_time=float(events.time.min()),
        last_time=float(events.time.max()),
        notes=tuple(notes),
        ignored=narrowed.ignored,
        family=options.family,
        seed=options.seed,
        converged=learned.converged,
        selection=learned.curve,
        sensors=sensor_profiles(np.ones(len(encoded))),
        modes=tuple(
            ModeProfile(
                share=float(weights.mean()), stay=stay, sensors=sensor_profiles(weights), passage=curve
            )
            for weights, stay, curve in zip(occupancy.T, stays, curves, strict=True)
        ),
        validation=summary.validation,
    )
    modes = lineage.name_modes(describe_modes(sensors, encoded, occupancy), severities, inherited)
    return Model(**{**dict(model), "modes": modes, "summary": summary})


def _learn_modes(
    narrowed: Narrowed, encoded: Floats, options: TrainingOptions, progress: Progress
) -> LearnedModes:
    stretches, sensors = narrowed.stretches, narrowed.sensors
    levels = tuple(sensor.levels for sensor in sensors)
    sequences = Sequences(encoded, stretches.offsets, stretches.machine[stretches.offsets[:-1]], levels)
    only_codes = len(narrowed.layout.columns) == 1 and narrowed.layout.columns[0].categories is not None
    if only_codes and levels[0] <= _MOST_CODES and not (options.modes or options.modes_only):
        return LearnedModes(code_modes(sequences), True, 0, ())
    earlier = options.earlier
    alike = earlier and earlier.sensors == sensors and options.modes in (None, earlier.hmm.modes)
    return learn_modes(
        sequences,
        modes=options.modes,
        family=options.family,
        seed=options.seed,
        thorough=options.thorough,
        start_from=earlier.hmm if earlier and alike else None,
        progress=progress,
    )


def _horizons(course: Course) -> Horizons:
    warning, critical = (
        rounded(max(share * course.typical_passage, least * course.tick), course.layout)
        for share, least in ((_WARNING_SHARE, 2), (_CRITICAL_SHARE, 1))
    )
    return Horizons(warning=warning, critical=critical)


def _passage_curves(model: Model, course: Course, examples: Examples) -> list[PassageCurve | None]:
    forecaster, mode = Forecaster(model), examples.outlook.mode
    curves: list[PassageCurve | None] = []
    for index in range(model.hmm.modes):
        rows = np.flatnonzero(examples.natural & (mode == index))
        rows = rows[:: 1 + len(rows) // _MOST_COMPARED]
        if not len(rows):
            curves.append(None)
            continue
        passages = course.passages(examples.row[rows], course.headline)
        curves.append(passage_curve(passages, *forecaster.survival(examples.outlook.take(rows))))
    return curves
