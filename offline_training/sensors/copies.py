"""Columns that are a function of something else: of another column, or of the answer."""

from itertools import pairwise

import numpy as np

from modewatch.models.records import Floats
from modewatch.offline_training.sensors.profiles import FEW_VALUES, Profile

_FEWEST_ROWS = 20
_FEWEST_LIVES = 5
_NEAR_EXACT = 0.002
"""The share of a countdown's variance that rounding and jitter may leave unexplained."""


def _residuals(target: Floats, source: Floats) -> tuple[Floats, float]:
    """What the best straight line in the source leaves of the target, and its slope."""
    target, source = target - target.mean(), source - source.mean()
    spread = float(source @ source)
    slope = float(source @ target) / spread if spread else 0.0
    return target - slope * source, slope


def _unexplained(target: Floats, source: Floats) -> float:
    variance = target.var()
    return float(_residuals(target, source)[0].var() / variance) if variance else 1.0


def is_countdown(profile: Profile, remaining: Floats, ages: Floats) -> bool:
    """Whether the column is a straight line in the remaining time (N,), perhaps capped, where no age is."""
    left = remaining[profile.rows]
    known = np.isfinite(left)
    sloping = known & (profile.values > profile.lowest) & (profile.values < profile.highest)
    if sloping.sum() < _FEWEST_ROWS:
        return False
    values, left_sloping = profile.values[sloping], left[sloping]
    error = _unexplained(values, left_sloping)
    # Days counted down in an hourly log are a staircase, which misses its line by the rounding.
    rounding = profile.resolution**2 / 12 / values.var() if values.var() else 0.0
    if error > _NEAR_EXACT + min(rounding, 0.01):
        return False
    slope = _residuals(values, left_sloping)[1]
    line = values.mean() + slope * (left[known] - left_sloping.mean())
    misses = np.clip(line, profile.lowest, profile.highest) - profile.values[known]
    if np.mean(misses**2) > 0.02 * profile.values[known].var():
        return False
    for age in ages[profile.rows[sloping]].T:
        aged = np.isfinite(age)
        if aged.sum() >= _FEWEST_ROWS and _unexplained(left_sloping[aged], age[aged]) <= 10 * error + 1e-9:
            return False
    return True


def follows(profile: Profile, quantity: Floats) -> bool:
    """Whether the column is the quantity (N,) in other units, perhaps rounded, where that is known."""
    known = np.isfinite(quantity[profile.rows])
    values = profile.values[known]
    if len(values) < _FEWEST_ROWS or len(np.unique(values)) <= FEW_VALUES:
        return False
    residuals = _residuals(values, quantity[profile.rows[known]])[0]
    return bool(np.abs(residuals).max() <= 0.6 * profile.resolution + 1e-6 * values.std())


def looks_like_a_label(profile: Profile, remaining: Floats, age: Floats) -> bool:
    """Whether the column is exactly the share of life used, or "the event is within so long"."""
    left = remaining[profile.rows]
    known = np.isfinite(left)
    lives = 1 + np.count_nonzero(np.diff(left[known]) > 0)
    if lives < _FEWEST_LIVES:
        return False
    if profile.distinct > FEW_VALUES:
        return follows(profile, age / np.where(age + remaining > 0, age + remaining, np.nan))
    spans = sorted(
        (times.min(), times.max())
        for value in profile.tally[0]
        if len(times := left[known & (profile.values == value)])
    )
    return len(spans) > 1 and all(near[1] < far[0] for near, far in pairwise(spans))


def is_duplicate(copy: Profile, original: Profile, *, text: bool) -> bool:
    """Whether the original gives every reading of the copy, in other units or under other labels."""
    if not _FEWEST_ROWS <= copy.count <= original.count:
        return False
    # Values that recur show whether they always come in the same pairs, whatever formula links them.
    relabelled = copy.distinct == original.distinct and 5 * copy.distinct <= len(copy.values)
    if text and not relabelled:
        return False
    changes = copy.rises + copy.falls
    if relabelled and copy.count == original.count and changes != original.rises + original.falls:
        return False

    # Not the standard deviation: one huge error code in both columns would swamp all their differences.
    spread = float(np.diff(np.quantile(copy.tally[0], [0.25, 0.75]))[0])

    def agree(values: Floats, sources: Floats) -> bool:
        if np.isnan(sources).any():
            return False
        if relabelled:
            _, first, codes = np.unique(sources, return_index=True, return_inverse=True)
            return bool((values == values[first][codes]).all())
        if np.abs(values).max() > 1e12 * spread:
            # Beside such a value, a fitted line would lose all the others to rounding.
            return bool((values == sources).all())
        residuals, slope = _residuals(values, sources)
        # Between few-valued columns the resolution is the signal itself, not a rounding error.
        measured = min(copy.distinct, original.distinct) > 10 * FEW_VALUES
        rounding = 0.6 * (copy.resolution + abs(slope) * original.resolution) if measured else 0.0
        return bool(np.abs(residuals).max() <= min(rounding, 0.02 * spread) + 1e-6 * spread)

    # Nearly every pair fails on a few hundred rows, and the whole log has the last word.
    for rows in (copy.rows[:: max(1, len(copy.rows) // 500)], copy.rows):
        if not agree(copy.column[rows], original.column[rows]):
            return False
    present = ~np.isnan(copy.column)
    return agree(copy.column[present], original.column[present])
