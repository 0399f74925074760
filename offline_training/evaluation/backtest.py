"""Replaying a log through the tracker, and scoring each forecast against what came after it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.forecast.forecaster import Forecaster
from modewatch.models.forecast.laws import Forecasts, Target
from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.tracking.outlook import Outlook
from modewatch.models.tracking.tracker import Tracker
from modewatch.offline_training.evaluation import accuracy
from modewatch.offline_training.evaluation.alerts import THRESHOLDS, Alerting, Watch, replay_alerts
from modewatch.offline_training.evaluation.censoring import BrierIntegral, Censoring
from modewatch.offline_training.evaluation.resampling import Resampler, choose_clusters
from modewatch.offline_training.evaluation.results import Evaluation, Scores
from modewatch.offline_training.forecasting.passages import Passages, bits, find_passages, history_ends
from modewatch.offline_training.logs.log import Log

MOST_SCORED_ROWS = 100_000
"""Neighbouring readings say nearly the same, so scoring more of them would add little but time."""
_MOST_KEPT_BYTES = 2**29
_BATCH = 2048
_FEW_EVENTS = 20


class Replay(NamedTuple):
    log_likelihood: float
    rows: Ints
    """The events that brought a reading."""
    risks: Floats
    """(2, rows, horizons) the headline's risks: the model's, then those of age alone."""
    sampled: Ints
    """The rows to score."""
    outlook: Outlook
    """At the sampled rows."""
    refused: int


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
    if forecasts:
        _require_events(model, log, forecasts)
    replay = _replay(model, log.events, horizons if forecasts else [], starts_new)
    if not len(replay.rows):
        raise InputError(
            "the log holds no readings. Give the log of readings, and maintenance with --events."
        )
    notes = [*log.notes, *_cautions(model, log, replay)]
    scores, alerts = [], []
    if forecasts:
        for kind in (None, *forecasts.kinds):
            name = "maintenance that is not planned" if kind is None else model.kinds[kind].name
            if found := _score(model, forecasts, kind, log, replay, horizons[0], horizon):
                scores.append(found)
                if found.events < _FEW_EVENTS:
                    notes.append(f"Events of {name} number only {found.events}: take their figures as rough.")
            else:
                notes.append(f"The log has no {name} after a reading, so that forecast is not scored.")
        alerts = _alerts(log, forecasts.headline, replay, horizons)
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


def _require_events(model: Model, log: Log, forecasts: Forecasts) -> None:
    rows = np.flatnonzero(_has_reading(log.events))
    if not len(rows) or any(_passages(log, target, rows).observed.any() for target in forecasts.targets):
        return
    mend = (
        "Add --run-to-failure if each history ends in a failure"
        if model.layout.run_to_failure
        else "Give a log with maintenance in it, or add --events FILE"
    )
    raise InputError(
        "no maintenance that the model forecasts follows a reading in this log, so there is nothing to score "
        f"forecasts against. {mend}, or add --modes-only for the likelihood of the readings alone."
    )


def _has_reading(events: Events) -> Flags:
    return np.logical_not(np.isnan(events.values).all(axis=1))


def _passages(log: Log, target: Target, rows: Ints) -> Passages:
    return find_passages(log.layout, log.events, rows, target.ends, target.censors)


def number_lives(log: Log, target: Target) -> Ints:
    """For each event, a number that it shares with the others up to the same maintenance."""
    closing = history_ends(log.events) | (log.events.marks & bits([*target.ends, *target.censors]) != 0)
    closing |= log.layout.interval is not None
    lives: Ints = np.cumsum(closing) - closing
    return lives


def _replay(model: Model, events: Events, horizons: Sequence[float], starts_new: bool) -> Replay:
    tracker = Tracker(model, starts_new=starts_new)
    forecaster = Forecaster(model) if horizons else None
    most = min(MOST_SCORED_ROWS, _MOST_KEPT_BYTES // (8 * tracker.blocks.width)) if forecaster else 0
    random = np.random.default_rng(0)
    log_likelihood, refused = 0.0, 0
    rows, risks, sampled, outlooks = [], [], [], []
    for batch, tracked in tracker.follow(events, outlook=True):
        outlook = tracked.outlook
        assert outlook is not None
        log_likelihood += float(tracked.log_likelihood.sum())
        rows.append(batch[tracked.read])
        chosen = random.random(len(tracked.read)) < most / len(events.time)
        sampled.append(rows[-1][chosen])
        outlooks.append(outlook.take(chosen))
        if forecaster:
            both = [forecaster.forecast(outlook, None, horizons, age_alone=alone) for alone in (False, True)]
            risks.append(np.array([forecast.risk for forecast in both]))
    return Replay(
        log_likelihood,
        np.concatenate(rows),
        np.concatenate(risks, axis=1) if risks else np.empty((2, 0, 0)),
        np.concatenate(sampled),
        Outlook.join(outlooks),
        refused,
    )


def _cautions(model: Model, log: Log, replay: Replay) -> list[str]:
    notes, summary, time = [], model.summary, log.events.time
    trained_on = summary.machines, summary.rows, summary.first_time, summary.last_time
    if trained_on == (len(log.machines), len(time), time.min(), time.max()):
        notes.append(
            "This log has the size and times of the training log, on which any model looks too good."
        )
    if replay.refused:
        notes.append(f"{replay.refused:,} rows were left out, as their times suggest a wrong clock.")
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
    replay: Replay,
    risk_horizon: float,
    crps_horizon: float | None,
) -> Scores | None:
    target, tick = forecasts.headline if kind is None else forecasts.kinds[kind], forecasts.tick
    passages = _passages(log, target, replay.sampled)
    if not passages.observed.any():
        return None
    # Nothing at all is known of the interval after a machine's last row.
    useful = passages.observed | (log.layout.interval is None)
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
    lives = number_lives(log, target)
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
        events=len(np.unique(lives[replay.rows[_passages(log, target, replay.rows).observed]])),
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


def _alerts(log: Log, target: Target, replay: Replay, horizons: Sequence[float]) -> list[Alerting]:
    machine, time = log.events.machine, log.events.time
    firsts = replay.rows[np.diff(machine[replay.rows], prepend=-1) != 0]
    lasts = np.searchsorted(machine, machine[firsts], side="right") - 1
    watch = Watch(
        passages=_passages(log, target, replay.rows),
        life=number_lives(log, target)[replay.rows],
        watched=float((time[lasts] - time[firsts]).sum()),
        timestamps=log.layout.timestamps,
        by_interval=log.layout.interval is not None,
    )
    return [
        replay_alerts(watch, risks[:, index], horizon, threshold, forecaster)
        for index, horizon in enumerate(horizons)
        for forecaster, risks in zip(("model", "age"), replay.risks, strict=True)
        for threshold in THRESHOLDS
    ]
