"""Words for what differs between modes that look alike beside the whole log."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Floats, Ints
from modewatch.models.sensors import Sensor

_MOST_NUMBERS = 2_000_000
_MOST_LEVELS = 6
_STANDARD_ERRORS = 3.0
"""A smaller difference may be chance."""
_CLEAR_CORRELATION = 0.25
_SURE = 0.98
"""Correlations beyond this are alike to a reader."""


class _Feature(NamedTuple):
    """A continuous sensor, or whether a categorical one shows one level."""

    sensor: Sensor
    column: int
    level: int | None

    @property
    def name(self) -> str:
        name = self.sensor.name
        return name if self.level is None else f"{name} {self.sensor.labels[self.level]}"


class _Statistics(NamedTuple):
    """Of F features in G modes."""

    mean: Floats
    spread: Floats
    correlation: Floats
    """(G, F, F)"""
    persistence: Floats
    """The correlation with the step before."""


class _Difference(NamedTuple):
    position: Floats
    """(G,) on a scale where n rows give a standard error of about 1 / sqrt(n), so that all kinds compare."""
    words: Callable[[], list[str]]


def tell_apart(
    sensors: Sequence[Sensor], encoded: Floats, occupancy: Floats, offsets: Ints
) -> list[str] | None:
    """A trait for each mode of `occupancy` (N, G), on what differs most. None if nothing does."""
    features = list(_features(sensors, encoded))
    rows = np.flatnonzero(occupancy.sum(axis=1) > 1e-3)
    rows = rows[:: 1 + len(rows) * len(features) // _MOST_NUMBERS]
    sizes = occupancy[rows].sum(axis=0)
    if not features or sizes.min() < 1:
        return None
    now, before = (_values(features, encoded[each]) for each in (rows, rows - 1))
    before[np.isin(rows, offsets)] = np.nan
    each_mode = (
        _measure(now, before, occupancy[rows, mode], occupancy[rows - 1, mode]) for mode in range(len(sizes))
    )
    statistics = _Statistics._make(map(np.array, zip(*each_mode, strict=True)))
    chance = _STANDARD_ERRORS * np.sqrt(1 / sizes[:, None] + 1 / sizes)

    def strength(difference: _Difference) -> float:
        gaps = np.abs(difference.position[:, None] - difference.position)
        return float(gaps.max()) if np.isfinite(gaps).all() and (gaps > chance).any() else 0.0

    for difference in sorted(
        filter(strength, _differences(features, statistics)), key=strength, reverse=True
    ):
        if len(set(words := difference.words())) > 1:
            return words
    return None


def _features(sensors: Sequence[Sensor], encoded: Floats) -> Iterator[_Feature]:
    for column, sensor in enumerate(sensors):
        if not sensor.levels:
            yield _Feature(sensor, column, None)
            continue
        codes = encoded[:, column]
        counts = np.bincount(codes[codes >= 0].astype(np.int64), minlength=sensor.levels)
        commonest = np.argsort(-counts, kind="stable")[: 1 if sensor.levels == 2 else _MOST_LEVELS]
        yield from (_Feature(sensor, column, level) for level in commonest.tolist())


def _values(features: Sequence[_Feature], encoded: Floats) -> Floats:
    values = encoded[:, [feature.column for feature in features]]
    for feature, column in zip(features, values.T, strict=True):
        if feature.level is not None:
            column[:] = np.where(column >= 0, column == feature.level, np.nan)
        elif not np.isnan(column).all():
            column.clip(*np.nanquantile(column, [0.001, 0.999]), out=column)
    return values


def _measure(now: Floats, before: Floats, weights: Floats, weights_before: Floats) -> _Statistics:
    """In one mode. NaN for a feature that it never reads, and for correlations of one that never varies."""
    read, read_before = ~np.isnan(now), ~np.isnan(before)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = weights @ np.nan_to_num(now) / (weights @ read)
        apart, apart_before = np.nan_to_num(now - mean), np.nan_to_num(before - mean)
        squares = (weights * apart.T**2) @ read
        stays = weights * weights_before
        return _Statistics(
            mean,
            np.sqrt(squares.diagonal() / (weights @ read)),
            (weights * apart.T) @ apart / np.sqrt(squares * squares.T),
            stays
            @ (apart * apart_before)
            / np.sqrt(stays @ (apart**2 * read_before))
            / np.sqrt(stays @ (apart_before**2 * read)),
        )


def _differences(features: Sequence[_Feature], statistics: _Statistics) -> Iterator[_Difference]:
    def correlated(correlation: Floats) -> Floats:
        return np.asarray(np.arctanh(correlation.clip(-_SURE, _SURE)))

    for index, feature in enumerate(features):
        mean, spread, persistence = (
            each[:, index] for each in (statistics.mean, statistics.spread, statistics.persistence)
        )
        if feature.level is not None:
            yield _Difference(2 * np.arcsin(np.sqrt(mean.clip(0, 1))), partial(_shares, feature, mean))
        else:
            # The least spread stands in for modes that each hold one value exactly.
            usual = max(np.sqrt((spread**2).mean()), 1e-6 * np.ptp(mean), 1e-150)
            yield _Difference(mean / usual, partial(_levels, feature, mean))
            yield _Difference(np.log(spread + 0.01 * usual), partial(_spreads, feature, mean, spread))
        yield _Difference(correlated(persistence), partial(_pasts, feature, persistence))
    for (i, one), (j, other) in combinations(enumerate(features), 2):
        if one.column != other.column:
            correlation = statistics.correlation[:, i, j]
            yield _Difference(correlated(correlation), partial(_links, one, other, correlation))


def _shares(feature: _Feature, shares: Floats) -> list[str]:
    return [f"{feature.name} {share:.0%} of the time" for share in shares]


def _levels(feature: _Feature, mean: Floats) -> list[str]:
    return [f"{feature.name} near {number}" for number in _rounded(feature.sensor.decode(mean))]


def _spreads(feature: _Feature, mean: Floats, spread: Floats) -> list[str]:
    widths = (feature.sensor.decode(mean + spread) - feature.sensor.decode(mean - spread)) / 2
    return [f"{feature.name} varies by {float(f'{width:.2g}'):g}" for width in widths]


def _pasts(feature: _Feature, persistence: Floats) -> list[str]:
    ways = ("alternates", "changes at random", "changes slowly")
    return [f"{feature.name} {way}" for way in _by_sign(persistence, ways)]


def _links(one: _Feature, other: _Feature, correlation: Floats) -> list[str]:
    ways = ("move oppositely", "unrelated", "move together")
    return [f"{one.name} and {other.name} {way}" for way in _by_sign(correlation, ways)]


def _by_sign(correlation: Floats, ways: tuple[str, str, str]) -> list[str]:
    """Words for negative, no and positive correlation, with its size where they would all be the same."""
    words = [ways[1 + int(np.sign(each)) * int(abs(each) > _CLEAR_CORRELATION)] for each in correlation]
    if len(set(words)) > 1:
        return words
    return [
        f"{word} with correlation {round(each, 1) + 0.0:g}"
        for word, each in zip(words, correlation, strict=True)
    ]


def _rounded(numbers: Floats) -> list[str]:
    """To the digit at which the furthest two differ clearly."""
    decimals = -math.floor(math.log10(np.ptp(numbers) / 3 or 1.0))
    return [f"{round(float(number), decimals) + 0.0:.15g}" for number in numbers]
