"""Describing modes in the words of their sensors, and recognising them in an earlier model."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from modewatch.models.model_file import MAX_NAME_LENGTH
from modewatch.models.records import Floats, Ints
from modewatch.models.sensors import Sensor
from modewatch.offline_training.sensors.differences import tell_apart

LONGEST_NAME = MAX_NAME_LENGTH - 8
"""Leaves room to number modes that differ in nothing that can be said."""
_NOTABLE = 0.4
"""How far a mode must stand from the whole log, in standard deviations, for a trait to be mentioned."""
_USUAL_TRAITS, _MOST_TRAITS = 3, 5
_SAME_MODE = 0.4
_MOST_ROWS = 500_000

Trait = tuple[float, str]


def describe_modes(
    sensors: Sequence[Sensor],
    encoded: Floats,
    occupancy: Floats,
    offsets: Ints,
    kept_names: Sequence[str | None] = (),
) -> list[str]:
    """A few words per mode, such as "high pressure, low flow", the most telling trait first.

    Modes that would read alike also say what differs between them. So does one that would read as the name
    that another keeps from an earlier model.
    """
    general = _against_the_log(sensors, encoded, occupancy)
    particular: list[list[str]] = [[] for _ in general]

    def shown(mode: int) -> list[str]:
        return _fitting(general[mode], particular[mode])

    def look_alikes(mode: int) -> list[int]:
        # The same traits in another order tell a reader nothing.
        alike = {other for other in range(len(general)) if set(shown(other)) == set(shown(mode))}
        return sorted(
            alike | {other for other, name in enumerate(kept_names) if name == ", ".join(shown(mode))}
        )

    for mode in range(len(general)):
        while len(alike := look_alikes(mode)) > 1 and len(particular[mode]) < _MOST_TRAITS:
            traits = tell_apart(sensors, encoded, occupancy[:, alike], offsets)
            if not traits or traits[alike.index(mode)] in particular[mode]:
                break
            for member, trait in zip(alike, traits, strict=True):
                particular[member].append(trait)
    return [", ".join(shown(mode)) for mode in range(len(general))]


def _fitting(general: list[str], particular: list[str]) -> list[str]:
    """Where a name would be too long, the least telling of the general traits go."""
    while len(", ".join(general + particular)) > LONGEST_NAME and len(general) > (not particular):
        general = general[:-1]
    return general + particular


def _against_the_log(sensors: Sequence[Sensor], encoded: Floats, occupancy: Floats) -> list[list[str]]:
    stride = 1 + len(encoded) // _MOST_ROWS
    encoded, occupancy = encoded[::stride], occupancy[::stride]
    traits: list[list[Trait]] = [[] for _ in occupancy.T]
    for sensor, column in zip(sensors, encoded.T, strict=True):
        seen = column >= 0 if sensor.levels else ~np.isnan(column)
        if not seen.any():
            continue
        for found, weights in zip(traits, occupancy[seen].T, strict=True):
            if weights.sum() > 1e-6:
                trait = _level_trait if sensor.levels else _number_trait
                found.append(trait(sensor, column[seen], weights / weights.sum()))
    ranked = [
        [words for strength, words in sorted(found, key=lambda trait: -trait[0]) if strength >= _NOTABLE]
        for found in traits
    ]
    return [_most_telling(own, [other for other in ranked if other is not own]) for own in ranked]


def _most_telling(own: list[str], others: list[list[str]]) -> list[str]:
    chosen = own[:_USUAL_TRAITS]
    for other in others:
        if set(chosen) <= set(other[:_MOST_TRAITS]) and len(chosen) < _MOST_TRAITS:
            chosen += [words for words in own if words not in other][:1]
    return chosen or ["typical readings"]


def _number_trait(sensor: Sensor, values: Floats, weights: Floats) -> Trait:
    # A few wild readings would inflate the spread until no mode stood out.
    values = np.clip(values, *np.quantile(values, [0.001, 0.999]))
    spread = values.std()
    if not spread:
        return 0.0, sensor.name
    mean = weights @ values
    shift = float((mean - values.mean()) / spread)
    excess = float(np.sqrt(weights @ (values - mean) ** 2) / spread) - 1
    if excess > abs(shift):
        return excess, f"erratic {sensor.name}"
    degree = "very " if abs(shift) > 1.75 else "" if abs(shift) > 0.7 else "slightly "
    return abs(shift), f"{degree}{'high' if shift > 0 else 'low'} {sensor.name}"


def _level_trait(sensor: Sensor, values: Floats, weights: Floats) -> Trait:
    codes = values.astype(np.int64)
    overall = np.bincount(codes, minlength=sensor.levels) / len(codes)
    within = np.bincount(codes, weights, minlength=sensor.levels)
    # The arcsine scale gives shares one standard deviation everywhere, so they rank beside the numbers.
    shifts = 2 * (np.arcsin(np.sqrt(within.clip(0, 1))) - np.arcsin(np.sqrt(overall)))
    level = int(shifts.argmax())
    hedge = "" if within[level] > 0.6 else "often "
    return float(shifts[level]), f"{sensor.name} {hedge}{sensor.labels[level]}"


def match_modes(earlier_occupancy: Floats, occupancy: Floats) -> list[int | None]:
    """For each mode, the earlier model's mode that claims the same rows, if any. None is used twice."""
    sizes = occupancy.sum(axis=0)[:, None] + earlier_occupancy.sum(axis=0)
    overlap = 2 * (occupancy.T @ earlier_occupancy) / np.maximum(sizes, 1e-300)
    overlap[overlap < _SAME_MODE] = 0
    matches: list[int | None] = [None] * occupancy.shape[1]
    for mode, earlier in zip(*linear_sum_assignment(overlap, maximize=True), strict=True):
        if overlap[mode, earlier]:
            matches[mode] = int(earlier)
    return matches
