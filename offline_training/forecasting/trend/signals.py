"""Choosing what the running means average, and how modes standardise it."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from modewatch.models.layout import Layout
from modewatch.models.records import Flags, Floats
from modewatch.models.sensors import Sensor
from modewatch.models.tracking.means import Signal, Signals, measure

_MOST_CATEGORIES = 8
_HEAVY_TAIL = 10.0
"""Kurtosis above which a signal is compressed."""
_MOSTLY_ZERO = 0.3
_MOST_ROWS = 200_000
_WINDOW = 15
_REGIME_SHARE = 0.5
"""Modes are regimes for a signal when they explain this share of its quick changes."""
_MARGIN = 0.25


def candidate_signals(
    layout: Layout, sensors: Sequence[Sensor], readings: Floats, belief: Floats, life: float
) -> list[Signals]:
    """The readings as they are and, where modes act as operating regimes, with the regimes taken out."""
    readings, belief = readings[:_MOST_ROWS], belief[:_MOST_ROWS]
    signals = _signals(layout, sensors, readings)
    values = measure(signals, readings)
    seen = ~np.isnan(values)
    mean = np.where(seen, values, 0.0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    centres = np.tile(mean, (belief.shape[1], 1))
    candidates = [_standardised(signals, values, belief, centres, np.zeros(len(mean), np.bool_), life)]
    effects = np.array([_regime_effect(column, belief) for column in values.T]).reshape(-1, len(centres)).T
    if effects.any():
        candidates.append(
            _standardised(
                signals, values, belief, centres + effects, np.count_nonzero(effects, axis=0) > 0, life
            )
        )
    return candidates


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
                Signal(channel=channel, category=int(code)) for code in commonest[1:][:_MOST_CATEGORIES]
            ]
        else:
            signals.append(
                Signal(channel=channel, compression=_compression(column, compressions.get(channel)))
            )
    return tuple(signals)


def _compression(column: Floats, of_sensor: float | None) -> float | None:
    magnitudes = np.abs(column[column != 0])
    # For a count of faults, leaving zero at all is the largest step.
    if len(magnitudes) < _MOSTLY_ZERO * len(column):
        return float(np.quantile(magnitudes, 0.05)) / 4
    centred = (column - column.mean()) / magnitudes.max()
    if of_sensor or np.mean(centred**4) <= _HEAVY_TAIL * np.mean(centred**2) ** 2:
        return of_sensor
    return float(np.quantile(magnitudes, 0.1))


def _regime_effect(column: Floats, belief: Floats) -> Floats:
    """(K,) how far the signal jumps with the mode. Wear moves too slowly to show in such jumps."""
    seen = ~np.isnan(column)
    column, belief = column[seen], belief[seen]
    quick = column - uniform_filter1d(column, _WINDOW)
    switches = belief - uniform_filter1d(belief, _WINDOW, axis=0)
    effect = np.linalg.solve(switches.T @ switches + 1e-6 * np.eye(belief.shape[1]), switches.T @ quick)
    if np.sum((quick - switches @ effect) ** 2) >= (1 - _REGIME_SHARE) * np.sum(quick**2):
        return np.zeros(belief.shape[1])
    centred: Floats = effect - np.mean(belief @ effect)
    return centred


def _standardised(
    signals: tuple[Signal, ...], values: Floats, belief: Floats, centres: Floats, by_mode: Flags, life: float
) -> Signals:
    seen = ~np.isnan(values)
    residuals = np.where(seen, values - belief @ centres, 0.0)
    overall = np.sum(residuals**2, axis=0) / np.maximum(seen.sum(axis=0), 1)
    # A signal that the regime fixes leaves only rounding error, which must not be blown up into a feature.
    overall = np.maximum(overall, 1e-8 * np.var(centres, axis=0) + 1e-300)
    within = (belief.T @ residuals**2 + overall) / (belief.T @ seen + 1)
    spreads = np.sqrt(np.where(by_mode, np.maximum(within, 0.05 * overall), overall))
    standard = np.where(seen, residuals / (belief @ spreads), 0.0)
    low, high = np.quantile(standard, [0.0001, 0.9999], axis=0)
    margin = _MARGIN * (high - low) + 1
    return Signals(
        signals=signals,
        centres=centres,
        spreads=spreads,
        limits=np.array([low - margin, high + margin]),
        spans=(max(2.0, life / 30), max(4.0, life / 9), max(8.0, life / 3)),
        baseline=max(2.0, life / 5),
    )
