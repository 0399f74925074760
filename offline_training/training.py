"""From a log to a model, stage by stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
from threadpoolctl import threadpool_limits

from modewatch.models.errors import InputError
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.model_file import Horizons, Mode, Model, Severity
from modewatch.models.records import Floats
from modewatch.models.summary import PassageCurve, Summary, Validation
from modewatch.offline_training.assembly import lineage, profiles, self_checks
from modewatch.offline_training.assembly.preparing import Prepared, prepare
from modewatch.offline_training.forecasting.chain_fit import fit_chain
from modewatch.offline_training.forecasting.course import Choice, Course
from modewatch.offline_training.forecasting.fitting import fit_forecasts
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.modes.selection import LearnedModes, learn_modes
from modewatch.offline_training.modes.sequences import Sequences
from modewatch.offline_training.pomm.codes import code_modes
from modewatch.offline_training.sensors.naming import describe_modes, match_modes

Progress = Callable[[str], None]
_MOST_CODES = 24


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

    def __post_init__(self) -> None:
        for name in ("planned", "keep"):
            if isinstance(given := getattr(self, name), str):
                object.__setattr__(self, name, (given,))
        if self.seed < 0:
            raise InputError("--seed must be 0 or more.")
        if self.step is not None and not 0 < self.step < np.inf:
            raise InputError("--step must be more than 0.")
        if self.forecaster not in get_args(Choice):
            raise InputError(f"--forecaster must be one of {', '.join(get_args(Choice))}.")


def train(log: Log, options: TrainingOptions, progress: Progress = lambda _: None) -> Model:
    # The matrices are small, so the cores are better spent on folds, and sums come out alike on any count.
    with threadpool_limits(1):
        progress("Gathering readings into steps")
        data = prepare(log, options.step, options.planned, options.keep, options.modes_only, options.seed)
        learned = _learn_modes(data, options, progress)
        model, occupancy = _model_of_modes(data, learned, options)
        severities: list[Severity] = ["ok"] * model.hmm.modes
        curves: list[PassageCurve | None] = [None] * model.hmm.modes
        validation: tuple[Validation, ...] = ()
        notes = list(data.notes)
        if not model.clock.gaps_advance:
            notes.append("Machines resume after a gap as they were, so gaps count as time switched off.")
        if data.plan.aims:
            course = _course(log, data, model, occupancy, options)
            fit = fit_forecasts(course, data.plan.aims, progress)
            inherits = options.earlier and options.earlier.forecasts
            horizons = options.earlier.horizons if options.earlier and inherits else profiles.horizons(course)
            model = model.model_copy(update={"forecasts": fit.forecasts, "horizons": horizons})
            severities = profiles.severities(course, data.plan.aims.values(), horizons)
            curves, validation = profiles.passage_curves(model, course, fit.examples), fit.validation
            notes += fit.notes
        inherited = _inherited(options.earlier, data, occupancy)
        if options.earlier:
            notes += [f"No mode now matches {m.name!r}." for m in options.earlier.modes if m not in inherited]
        if options.earlier and not options.earlier.forecasts:
            # With no maintenance to judge by, "ok" was no verdict.
            inherited = [
                mode.model_copy(update={"severity": severity}) if mode and mode.severity == "ok" else mode
                for mode, severity in zip(inherited, severities, strict=True)
            ]
        summary = Summary(
            machines=len(log.machines),
            rows=len(data.events.time),
            first_time=float(data.events.time.min()),
            last_time=float(data.events.time.max()),
            notes=tuple(notes),
            ignored=data.ignored,
            family=options.family,
            seed=options.seed,
            converged=learned.converged,
            selection=learned.curve,
            sensors=profiles.profile_sensors(data, np.ones(len(occupancy))),
            modes=profiles.profile_modes(data, occupancy, curves),
            validation=validation,
        )
        modes = lineage.name_modes(
            describe_modes(data.sensors, data.encoded, occupancy), severities, inherited
        )
        return Model(**{**dict(model), "modes": modes, "summary": summary})


def _learn_modes(data: Prepared, options: TrainingOptions, progress: Progress) -> LearnedModes:
    stretches, columns = data.stretches, data.layout.columns
    levels = tuple(sensor.levels for sensor in data.sensors)
    sequences = Sequences(data.encoded, stretches.offsets, stretches.machine[stretches.offsets[:-1]], levels)
    only_codes = len(columns) == 1 and columns[0].categories is not None and levels[0] <= _MOST_CODES
    if only_codes and options.modes is None and not options.modes_only:
        return LearnedModes(code_modes(sequences), True, 0, ())
    earlier = options.earlier
    alike = earlier and earlier.hmm.levels == levels and options.modes in (None, earlier.hmm.modes)
    return learn_modes(
        sequences,
        modes=options.modes,
        family=options.family,
        seed=options.seed,
        thorough=options.thorough,
        start_from=earlier.hmm if earlier and alike and earlier.sensors == data.sensors else None,
        progress=progress,
    )


def _model_of_modes(data: Prepared, learned: LearnedModes, options: TrainingOptions) -> tuple[Model, Floats]:
    """A model that can track but has no names or forecasts yet, and the occupancy of its modes."""
    hmm, stretches = learned.hmm, data.stretches
    emissions = Emissions(hmm).log_likelihoods(data.encoded)
    chain, occupancy = fit_chain(
        hmm, emissions, stretches.spells(np.empty(0, np.int64)), len(data.plan.kinds)
    )
    model = Model(
        modes=tuple(Mode(name=str(index)) for index in range(hmm.modes)),
        horizons=Horizons(warning=10 * data.clock.step, critical=3 * data.clock.step),
        kinds=data.plan.kinds,
        layout=data.layout,
        clock=data.clock,
        sensors=data.sensors,
        hmm=hmm,
        chain=chain,
        surprise=self_checks.fit_surprise(hmm, data.encoded, stretches.offsets, options.seed),
    )
    update: dict[str, object] = {"clock": self_checks.judge_gaps(model, stretches.events, data.columns)}
    if options.earlier:
        update["confirmation"] = options.earlier.confirmation
    return model.model_copy(update=update), occupancy


def _course(log: Log, data: Prepared, model: Model, occupancy: Floats, options: TrainingOptions) -> Course:
    return Course(
        model=model,
        layout=log.layout,
        events=data.events,
        columns=data.columns,
        histories=data.histories,
        headline=data.plan.aims[None],
        spells=data.stretches.spells(occupancy.argmax(axis=1)),
        rows=data.stretches.row,
        readings=data.stretches.readings,
        occupancy=occupancy,
        choice=options.forecaster,
        seed=options.seed,
    )


def _inherited(earlier: Model | None, data: Prepared, occupancy: Floats) -> list[Mode | None]:
    """For each mode, the earlier model's mode that claims the same steps."""
    if earlier is None:
        return [None] * occupancy.shape[1]
    stretches = data.stretches
    before = lineage.earlier_occupancy(
        earlier, data.layout, data.clock, stretches.readings, stretches.offsets
    )
    return [None if match is None else earlier.modes[match] for match in match_modes(before, occupancy)]
