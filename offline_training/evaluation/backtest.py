"""Replaying a log through the tracker, and scoring each forecast against what came after it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.forecast.laws import Forecasts, Target
from modewatch.models.model_file import Model
from modewatch.models.records import Floats, Ints
from modewatch.models.stages.outlook import Outlook
from modewatch.models.tracking.forecaster import Forecaster
from modewatch.models.tracking.tracker import Tracker
from modewatch.offline_training.evaluation import accuracy
from modewatch.offline_training.evaluation.alerts import THRESHOLDS, Alerting, FollowedReadings, replay_alerts
from modewatch.offline_training.evaluation.censoring import BrierIntegral, Censoring
from modewatch.offline_training.evaluation.resampling import Resampler, choose_clusters
from modewatch.offline_training.evaluation.results import Evaluation, Scores
from modewatch.offline_training.histories.admission import AdmittedLog, admit
from modewatch.offline_training.histories.follow_up import FollowUp, follow_up_of
from modewatch.offline_training.histories.passages import history_ends
from modewatch.offline_training.logs.log import Log

MOST_SCORED_ROWS = 100_000
"""Neighbouring readings say nearly the same, so scoring more of them would add little but time."""
_MOST_KEPT_BYTES = 2**29
_BATCH = 2048
_FEW_EVENTS = 20


class TrackedLog(NamedTuple):
    log_likelihood: float
    rows: Ints
    """The events that brought a reading."""
    risks: Floats
    """(2, rows, horizons) the headline's risks: the model's, then those of age alone."""
    sampled: Ints
    """The rows to score."""
    outlook: Outlook
    """At the sampled rows."""


def evaluate(
    model: Model,
    log: Log,
    *,
    horizon: float | None = None,
    starts_new: bool = False,
    modes_only: bool = False,
) -> Evaluation:
    """Backtest a model on a log that was read by its layout. `horizon` replaces the model's horizons."""
    if horizon is not None and not 0 < horizon < np.inf:
        raise InputError(f"--horizon must be more than 0, not {horizon}.")
    forecasts = None if modes_only else model.forecasts
    horizons = sorted({model.horizons.warning, model.horizons.critical} if horizon is None else {horizon})[
        ::-1
    ]
    admitted = admit(log, model.clock)
    log, follow_up = admitted.log, follow_up_of(admitted.log, admitted.breaks)
    if forecasts:
        _require_events(model, admitted, follow_up, forecasts)
    replay = _replay(model, log, horizons if forecasts else [], starts_new)
    if not len(replay.rows):
        raise InputError(
            "the log holds no readings. Give the log of readings, and maintenance with --events."
        )
    notes = [*log.notes, *admitted.notes, *_cautions(model, log, replay)]
    scores, alerts = [], []
    if forecasts:
        for kind in (None, *forecasts.kinds):
            name = "maintenance that is not planned" if kind is None else model.kinds[kind].name
            if found := _score(model, forecasts, kind, log, follow_up, replay, horizons[0], horizon):
                scores.append(found)
                if found.events < _FEW_EVENTS:
                    notes.append(f"Events of {name} number only {found.events}: take their figures as rough.")
            else:
                notes.append(f"The log has no {name} after a reading, so that forecast is not scored.")
        if len(admitted.breaks):
            notes.append(admitted.note_on_breaks)
        alerts = _alerts(admitted, follow_up, forecasts.headline, replay, horizons)
    return Evaluation(
        log_likelihood=replay.log_likelihood,
        modes=model.hmm.modes,
        parameters=model.hmm.parameters,
        machines=len(log.machines),
        readings=len(replay.rows),
        time_unit="seconds" if model.layout.timestamps else "log",
        forecasts=tuple(scores),
        alerts=tuple(alerts),
        notes=tuple(notes),
    )


def _require_events(model: Model, admitted: AdmittedLog, follow_up: FollowUp, forecasts: Forecasts) -> None:
    rows = np.flatnonzero(admitted.has_reading)
    if not len(rows) or any(
        follow_up.passages(rows, t.ends, t.censors).observed.any() for t in forecasts.targets
    ):
        return
    advice = (
        "Add --run-to-failure if each history ends in a failure"
        if model.layout.run_to_failure
        else "Give a log with maintenance in it, or add --events FILE"
    )
    raise InputError(
        "no maintenance that the model forecasts follows a reading in this log, so there is nothing to score "
        f"forecasts against. {advice}, or add --modes-only for the likelihood of the readings alone."
    )


def _replay(model: Model, log: Log, horizons: Sequence[float], starts_new: bool) -> TrackedLog:
    tracker, events = Tracker(model, starts_new=starts_new), log.events
    forecaster = Forecaster(model) if horizons else None
    random = np.random.default_rng(0)
    log_likelihood = 0.0
    rows, risks, sampled, outlooks = [], [], [], []
    for batch, tracked in tracker.follow(events, machines=log.machines, outlook=True):
        outlook = tracked.outlook
        log_likelihood += float(tracked.log_likelihood.sum())
        rows.append(batch[tracked.read])
        most = min(MOST_SCORED_ROWS, _MOST_KEPT_BYTES // _row_bytes(outlook)) if forecaster else 0
        chosen = random.random(len(tracked.read)) < most / len(events.time)
        sampled.append(rows[-1][chosen])
        outlooks.append(outlook.take(chosen))
        if forecaster:
            both = [forecaster.forecast(outlook, None, horizons, age_alone=alone) for alone in (False, True)]
            risks.append(np.array([forecast.risk for forecast in both]))
    return TrackedLog(
        log_likelihood,
        np.concatenate(rows),
        np.concatenate(risks, axis=1) if risks else np.empty((2, 0, 0)),
        np.concatenate(sampled),
        Outlook.join(outlooks),
    )


def _row_bytes(outlook: Outlook) -> int:
    return sum(field.itemsize * math.prod(field.shape[1:]) for field in outlook)


def _cautions(model: Model, log: Log, replay: TrackedLog) -> list[str]:
    notes, summary, time = [], model.summary, log.events.time
    trained_on = summary.machines, summary.rows, summary.first_time, summary.last_time
    if trained_on == (len(log.machines), len(time), time.min(), time.max()):
        notes.append(
            "This log has the size and times of the training log, on which any model looks too good."
        )
    if 0 < len(replay.sampled) < len(replay.rows):
        notes.append(
            f"Scores use {len(replay.sampled):,} random readings. Likelihood and alerts use them all."
        )
    return notes


def _score(
    model: Model,
    forecasts: Forecasts,
    kind: int | None,
    log: Log,
    follow_up: FollowUp,
    replay: TrackedLog,
    risk_horizon: float,
    crps_horizon: float | None,
) -> Scores | None:
    target, tick = forecasts.headline if kind is None else forecasts.kinds[kind], forecasts.tick
    passages = follow_up.passages(replay.sampled, target.ends, target.censors)
    if not passages.observed.any():
        return None
    useful = follow_up.informative(passages)
    rows, outlook, passages = replay.sampled[useful], replay.outlook.take(useful), passages.take(useful)
    censoring = Censoring.in_ticks(passages, tick)
    truth, weights = censoring.passages.remaining * tick, censoring.event_weights
    end = None
    if not passages.observed.all():
        end = min(crps_horizon / tick, censoring.longest) if crps_horizon else censoring.usual_horizon()
    risk_horizon = min(risk_horizon, max(censoring.longest, 1.0) * tick)

    forecaster = Forecaster(model)
    own, age = (
        forecaster.forecast(outlook, kind, [risk_horizon], age_alone=alone) for alone in (False, True)
    )
    own_crps, age_crps = (
        brier_integrals(forecaster, outlook, kind, alone, censoring, end, tick) for alone in (False, True)
    )
    lives = follow_up.life_numbers(target.ends, target.censors)
    ended = replay.rows[follow_up.passages(replay.rows, target.ends, target.censors).observed]
    cluster, resampled = choose_clusters(log.events.machine[rows], lives[rows])
    resampler = Resampler(cluster)
    bands = [
        accuracy.score_band(resampler, (own, age), truth, weights, start, stop)
        for start, stop in accuracy.distances(truth[passages.observed], tick)
    ]
    resolved = weights.mean() >= accuracy.RESOLVED
    return Scores(
        kind=None if kind is None else model.kinds[kind].name,
        forecaster=forecaster.name(kind),
        events=len(np.unique(lives[ended])),
        rows=len(rows),
        censored=float(1 - passages.observed.mean()),
        resampled=resampled,
        crps=resampler.compare(own_crps, age_crps),
        crps_horizon=None if end is None else end * tick,
        overall=accuracy.score_band(resampler, (own, age), truth, weights) if resolved else None,
        by_distance=tuple(band for band in bands if band),
        risks=accuracy.score_risks(resampler, (own, age), censoring, risk_horizon, tick),
    )


def brier_integrals(
    forecaster: Forecaster,
    outlook: Outlook,
    kind: int | None,
    age_alone: bool,
    censoring: Censoring,
    end: float | None,
    tick: float,
) -> Floats:
    """Each row's CRPS or, up to `end`, its weighted Brier integral. `censoring` and `end` count in ticks."""
    grid = np.round(forecaster.survival(outlook.take(slice(1)), kind)[0] / tick)
    integral = BrierIntegral(
        censoring, grid, max(grid[-1], censoring.passages.remaining.max()) if end is None else end
    )
    batches = [slice(start, start + _BATCH) for start in range(0, len(outlook.time), _BATCH)]
    curves = (forecaster.survival(outlook.take(batch), kind, age_alone=age_alone)[1] for batch in batches)
    return tick * np.concatenate([integral.score(*pair) for pair in zip(curves, batches, strict=True)])


def _alerts(
    admitted: AdmittedLog, follow_up: FollowUp, target: Target, replay: TrackedLog, horizons: Sequence[float]
) -> list[Alerting]:
    log = admitted.log
    time = log.events.time
    # A machine is watched from its first reading, or the first after a break, up to its next break or end.
    ends = np.flatnonzero(history_ends(log.events, admitted.breaks))
    lasts, firsts = np.unique(ends[np.searchsorted(ends, replay.rows)], return_index=True)
    readings = FollowedReadings(
        passages=follow_up.passages(replay.rows, target.ends, target.censors),
        life=follow_up.life_numbers(target.ends, target.censors)[replay.rows],
        watched=float((time[lasts] - time[replay.rows[firsts]]).sum()),
        timestamps=log.layout.timestamps,
        one_per_life=follow_up.one_forecast_per_life,
    )
    return [
        replay_alerts(readings, risks[:, index], horizon, threshold, forecaster)
        for index, horizon in enumerate(horizons)
        for forecaster, risks in zip(("model", "age"), replay.risks, strict=True)
        for threshold in THRESHOLDS
    ]
