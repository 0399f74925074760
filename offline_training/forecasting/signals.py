"""Choosing what the running means average, and how modes standardise it."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse.csgraph import connected_components

from modewatch.models.records import Floats, Ints
from modewatch.models.schema.layout import Layout
from modewatch.models.sensors import Sensor
from modewatch.models.stages.means import Signal, Signals, measure
from modewatch.offline_training.forecasting.settings import SIGNALS


def candidate_signals(
    layout: Layout, sensors: Sequence[Sensor], readings: Floats, belief: Floats, life: float
) -> list[Signals]:
    """The readings as they are and, where modes act as operating regimes, with the regimes taken out."""
    rows = np.flatnonzero(
        np.arange(len(readings)) // SIGNALS.block % (1 + len(readings) // SIGNALS.rows) == 0
    )
    readings, belief = readings[rows], belief[rows]
    signals = _signals(layout, sensors, readings)
    values = measure(signals, readings)
    groupings = [np.zeros(belief.shape[1], np.int64), _regimes(values, belief)]
    return [
        _standardised(signals, values, belief, regime, life) for regime in groupings[: 1 + groupings[1].any()]
    ]


def _signals(layout: Layout, sensors: Sequence[Sensor], readings: Floats) -> tuple[Signal, ...]:
    compressions = {sensor.channel: sensor.compression for sensor in sensors}
    signals = []
    for channel, column in enumerate(readings.T):
        column = column[~np.isnan(column)]
        if not len(column) or column.min() == column.max():
            continue
        if channel < len(layout.columns) and layout.columns[channel].categories is not None:
            counts = np.bincount(column[column >= 0].astype(np.int64))
            commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            # The commonest category is what remains when the others are absent.
            signals += [
                Signal(channel=channel, category=int(code)) for code in commonest[1:][: SIGNALS.categories]
            ]
        else:
            signals.append(
                Signal(channel=channel, compression=_compression(column, compressions.get(channel)))
            )
    return tuple(signals)


def _compression(column: Floats, of_sensor: float | None) -> float | None:
    magnitudes = np.abs(column[column != 0])
    if len(magnitudes) < SIGNALS.mostly_zero * len(column):
        return float(np.quantile(magnitudes, 0.05)) / 4
    centred = (column - column.mean()) / magnitudes.max()
    if of_sensor or np.mean(centred**4) <= SIGNALS.heavy_tail * np.mean(centred**2) ** 2:
        return of_sensor
    return float(np.quantile(magnitudes, 0.1))


def _regimes(values: Floats, belief: Floats) -> Ints:
    """(K,) each mode's regime. Modes that differ only in wear share one, so that wear is not taken out."""
    effects = _regime_effects(values, belief)
    spread = np.nanstd(values - belief @ effects, axis=0) + 1e-3 * np.ptp(effects, axis=0) + 1e-300
    distances = (np.abs(effects[:, None] - effects) / spread).max(axis=2, initial=0.0)
    regime: Ints = connected_components(distances < SIGNALS.regime_distance, directed=False)[1].astype(
        np.int64
    )
    return regime


def _regime_effects(values: Floats, belief: Floats) -> Floats:
    """(K, S) how far each signal jumps with the mode. Wear moves too slowly to show in such jumps."""
    effects = np.zeros((belief.shape[1], values.shape[1]))
    for index, column in enumerate(values.T):
        seen = ~np.isnan(column)
        quick = column[seen] - uniform_filter1d(column[seen], SIGNALS.window)
        switches = belief[seen] - uniform_filter1d(belief[seen], SIGNALS.window, axis=0)
        effect = np.linalg.solve(switches.T @ switches + 1e-6 * np.eye(len(effects)), switches.T @ quick)
        if np.sum((quick - switches @ effect) ** 2) < (1 - SIGNALS.regime_share) * np.sum(quick**2):
            effects[:, index] = effect
    return effects


def _standardised(
    signals: tuple[Signal, ...], values: Floats, belief: Floats, regime: Ints, life: float
) -> Signals:
    belief = belief @ np.eye(regime.max() + 1)[regime]
    seen, effects = ~np.isnan(values), _regime_effects(values, belief)
    centres = effects + np.nanmean(values - belief @ effects, axis=0)
    residuals = np.where(seen, values - belief @ centres, 0.0)
    # A signal that the regime fixes leaves only rounding error, which must not be blown up into a feature.
    overall = np.sum(residuals**2, axis=0) / seen.sum(axis=0) + 1e-8 * np.var(centres, axis=0) + 1e-300
    within = (belief.T @ residuals**2 + overall) / (belief.T @ seen + 1)
    spreads = np.sqrt(np.where(effects.any(axis=0), np.maximum(within, 0.05 * overall), overall))
    standardised = residuals / (belief @ spreads)
    low, high = np.quantile(standardised, [0.0001, 0.9999], axis=0)
    # A rare code is all in the tail.
    high = np.where(low < high, high, standardised.max(axis=0))
    margin = SIGNALS.margin * (high - low) + 1
    return Signals(
        signals=signals,
        centres=centres[regime],
        spreads=spreads[regime],
        limits=np.array([low - margin, high + margin]),
        spans=(max(2.0, life / 30), max(4.0, life / 9), max(8.0, life / 3)),
        baseline=max(2.0, life / 5),
    )
