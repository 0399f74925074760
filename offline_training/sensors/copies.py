"""Columns that are a function of something else: of another column, or of a time."""

import numpy as np

from modewatch.models.records import Floats
from modewatch.offline_training.sensors.profiles import FEW_VALUES, Profile

FEWEST_ROWS = 20


def fit_line(target: Floats, source: Floats) -> tuple[Floats, float]:
    """What the best straight line in the source leaves of the target, and its slope."""
    target, source = target - target.mean(), source - source.mean()
    spread = float(source @ source)
    slope = float(source @ target) / spread if spread else 0.0
    return target - slope * source, slope


def follows(profile: Profile, quantity: Floats) -> bool:
    """Whether the column is the quantity (N,) in other units, perhaps rounded, where that is known."""
    known = np.isfinite(quantity[profile.rows])
    values = profile.values[known]
    if len(values) < FEWEST_ROWS or len(np.unique(values)) <= FEW_VALUES:
        return False
    residuals = fit_line(values, quantity[profile.rows[known]])[0]
    return bool(np.abs(residuals).max() <= 0.6 * profile.resolution + 1e-6 * values.std())


def is_duplicate(copy: Profile, original: Profile, *, text: bool) -> bool:
    """Whether the original gives every reading of the copy, in other units or under other labels."""
    if not FEWEST_ROWS <= copy.count <= original.count:
        return False
    # Values that recur show whether they always come in the same pairs, whatever formula links them.
    relabelled = copy.distinct == original.distinct and 5 * copy.distinct <= len(copy.values)
    if text and not relabelled:
        return False
    changes = copy.rises + copy.falls
    # Any two numbers that differ from machine to machine, and are fixed for each, come in the same pairs.
    relabelled &= text or changes > 0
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
        residuals, slope = fit_line(values, sources)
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
