"""The form in which a column suits the mode model: categories, bands, or a number on a fitting scale."""

from itertools import pairwise

import numpy as np

from modewatch.models.records import Floats
from modewatch.models.sensors import Sensor
from modewatch.offline_training.sensors.profiles import FEW_VALUES, Profile

MAX_LEVELS = 48
MOSTLY = 0.5
"""A value with more than this share of the readings would collapse a Gaussian onto itself."""


def text_sensor(name: str, channel: int, profile: Profile, categories: tuple[str, ...]) -> Sensor:
    if len(categories) <= MAX_LEVELS:
        return Sensor(name=name, channel=channel, levels=len(categories), labels=categories)
    counts = np.bincount(profile.values[profile.values >= 0].astype(np.int64), minlength=len(categories))
    common = np.sort(np.argsort(-counts, kind="stable")[: MAX_LEVELS - 1])
    levels = np.full(len(categories), MAX_LEVELS - 1)
    levels[common] = np.arange(len(common))
    return Sensor(
        name=name,
        channel=channel,
        levels=MAX_LEVELS,
        labels=(*(categories[code] for code in common), "(other)"),
        edges=tuple(np.arange(len(categories) + 1) - 0.5),
        bands=(-1, *levels.tolist(), -1),
    )


def numeric_sensor(name: str, channel: int, profile: Profile) -> Sensor:
    if profile.distinct <= FEW_VALUES and profile.count >= 3 * profile.distinct:
        states = profile.tally[0]
        states = np.union1d(states, profile.column[~np.isin(profile.column, states)])
        states = states[~np.isnan(states)]
        # States that differ in the last digits only are one value, computed in two ways.
        states = states[np.diff(states, prepend=-np.inf) > 1e-12 * np.abs(states)]
        if len(states) <= FEW_VALUES:
            return _states(name, channel, states)
    return amount_sensor(name, channel, profile)


def amount_sensor(name: str, channel: int, profile: Profile) -> Sensor:
    """A sensor for numbers that are known to be amounts, so that a value never seen is still understood."""
    if profile.commonest_share > MOSTLY:
        return _bands(name, channel, profile)
    return Sensor(name=name, channel=channel, compression=_compression(profile))


def _states(name: str, channel: int, states: Floats) -> Sensor:
    """One level per value. Anything clearly apart from all of them is unseen: it may be a new status code."""
    gaps = np.diff(states, prepend=-np.inf, append=np.inf)
    reach = np.minimum(np.minimum(gaps[:-1], gaps[1:]) / 4, np.maximum(np.abs(states), 1.0))
    return Sensor(
        name=name,
        channel=channel,
        levels=len(states),
        labels=tuple(f"{state:.12g}" for state in states),
        edges=tuple(np.column_stack([states - reach, states + reach]).ravel()),
        bands=(-1, *(band for level in range(len(states)) for band in (level, -1))),
    )


def _bands(name: str, channel: int, profile: Profile) -> Sensor:
    """The usual value is one level. On each side of it, the other readings are cut into equal shares."""
    distinct, counts = profile.tally
    usual = float(distinct[counts.argmax()])
    most = 3 if profile.commonest_share > 0.8 else 6

    def cuts(side: Floats) -> list[float]:
        if not len(side):
            return []
        parts = min(most, 1 + len(side) // 30)
        inner = np.unique(np.quantile(side, np.arange(1, parts) / parts, method="lower"))
        return [float(cut) for cut in inner[inner < side.max()]]

    below, above = profile.column[profile.column < usual], profile.column[profile.column > usual]
    edges, labels = [], []
    if len(below):
        edges = [*cuts(below), float(np.nextafter(usual, -np.inf))]
        labels = [f"up to {edges[0]:.4g}" if len(edges) > 1 else f"under {usual:.4g}"]
        labels += [f"{low:.4g} to {high:.4g}" for low, high in pairwise(edges)]
    labels.append(f"{usual:.12g}")
    upper = [usual, *cuts(above)]
    if len(above):
        labels += [f"{low:.4g} to {high:.4g}" for low, high in pairwise(upper)] + [f"over {upper[-1]:.4g}"]
    bands = [*range(len(labels)), *([] if len(above) else [-1])]
    if not len(below):
        edges, bands = [float(np.nextafter(usual, -np.inf))], [-1, *bands]
    return Sensor(
        name=name,
        channel=channel,
        levels=len(labels),
        labels=tuple(labels),
        edges=(*edges, *upper),
        bands=tuple(bands),
    )


def _compression(profile: Profile) -> float | None:
    """The scale c for which asinh(x / c) best evens out the noise, if the column has a heavy tail.

    A rare mode far from the others also makes a long tail. It is told apart by the changes between
    neighbouring readings, which grow with the level only in a column that is heavy-tailed within its modes.
    """
    values = profile.values
    if len(profile.followed) < 50 or not profile.changes(values).any():
        return None
    least, low, middle, high, most = np.quantile(values, [0.005, 0.25, 0.5, 0.75, 0.995])
    if max(most - middle, middle - least) <= 5 * (high - low):
        return None

    def cost(encoded: Floats) -> float:
        return float(np.log(np.abs(profile.changes(encoded)).mean()))

    scales = np.quantile(np.abs(values[values != 0]), [0.05, 0.25, 0.5, 0.9])
    costs = [cost(np.arcsinh(values / scale)) + np.log(np.hypot(values, scale)).mean() for scale in scales]
    return float(scales[np.argmin(costs)]) if min(costs) < cost(values) - 0.1 else None
