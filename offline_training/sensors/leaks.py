"""Columns that were worked out from the answer, which a running machine cannot know."""

import numpy as np

from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.offline_training.sensors.copies import FEWEST_ROWS, fit_line, follows
from modewatch.offline_training.sensors.profiles import FEW_VALUES, Profile

_FEWEST_LIVES = 3
_NEAR_EXACT = 0.002
"""The share of a countdown's variance that rounding and jitter may leave unexplained."""
_NEARLY_ALL = 0.9
_LIVES_FOR_AN_OUTCOME = 8
"""So many of each outcome do not all fall on their own side of a real fact by chance."""


def find_leak(profile: Profile, time: Floats, remainders: Floats, ages: Floats, *, text: bool) -> str | None:
    """How the column gives the answer away, if it does. `remainders` and `ages` have the headline's first."""
    if not text and any(_is_countdown(profile, remaining, ages) for remaining in remainders.T):
        return "it counts down to the maintenance, which a running machine cannot know"
    remaining, life = remainders[:, 0], ages[:, 0] + remainders[:, 0]
    if any(_is_label(profile, each, ages, text=text) for each in remainders.T) or (
        not text and _count_lives(remaining) >= _FEWEST_LIVES and _is_share_used(profile, ages[:, 0], life)
    ):
        return "it tells exactly how near the maintenance is, like a label that was added afterwards"
    if _is_outcome(profile, remaining) or (
        not text and any(_is_per_life(profile, answer) for answer in (life, time + remaining))
    ):
        return "it tells how or when the life ends, which a running machine cannot know"
    return None


def is_filled_at_maintenance(values: Floats, events: Events) -> bool:
    """Whether the column is empty or zero but on rows of maintenance, as a repair's cost is."""
    marked = events.marks != 0
    if not marked.any() or 2 * marked.sum() > len(marked):
        return False
    filled = ~np.isnan(values)
    if marked[filled].sum() < _NEARLY_ALL * filled.sum():
        filled &= values != 0
        # One or two readings of a real count of faults may fall there by chance.
        return bool(filled.sum() >= _FEWEST_LIVES and marked[filled].all())
    return bool(filled.any())


def _count_lives(remaining: Floats) -> int:
    return 1 + int(np.count_nonzero(np.diff(remaining[np.isfinite(remaining)]) > 0))


def _is_share_used(profile: Profile, age: Floats, life: Floats) -> bool:
    # Where all lives are equally long, that share is the age, which a machine does know.
    return follows(profile, age / np.where(life > 0, life, np.nan)) and not follows(profile, age)


def _is_label(profile: Profile, remaining: Floats, ages: Floats, *, text: bool) -> bool:
    """Whether the remaining time alone settles the column, as it does "fails within 30 days".

    However telling a sensor is, it does not pass each value at the very same remaining time in every life.
    """
    left = remaining[profile.rows]
    # On the row of the maintenance itself, a label may already speak of the next one.
    known = left > 0
    values, left = profile.values[known], left[known]
    if len(values) < FEWEST_ROWS:
        return False
    near = values != values[left.argmax()]
    life = np.cumsum(np.diff(left, prepend=np.inf) > 0, dtype=np.int64)
    # Each life must show the change itself, or a value that one machine happens to have would pass.
    lives = len(np.intersect1d(life[near], life[~near]))
    # Two lives are enough if they agree on a long stretch.
    if lives < _FEWEST_LIVES - (near.sum() >= 2 * FEWEST_ROWS) and not _is_graded(values, life):
        return False
    order = np.lexsort((values, left))
    values, left, near = values[order], left[order], near[order]
    moves, tied = np.diff(values), np.diff(left) <= 1e-9 * left[-1]
    # Texts and few numbers may say which part fails, so they need only mark one stretch before the end.
    if text or profile.distinct <= FEW_VALUES:
        exact = np.diff(near).sum() == 1 and not (np.diff(near) & tied).any()
    else:
        exact = not moves[tied].any() and ((moves >= 0).all() or (moves <= 0).all())
    rows = profile.rows[known][order]
    return bool(exact) and not any(_parts_alike(near, age) for age in ages[rows].T)


def _is_graded(values: Floats, life: Ints) -> bool:
    """Whether several lives each pass through many values."""
    return bool(np.sum(np.bincount(life[1:][np.diff(values) != 0]) >= FEWEST_ROWS) >= _FEWEST_LIVES - 1)


def _parts_alike(near: Flags, age: Floats) -> bool:
    """Whether the age tells the same, as it does when maintenance keeps a calendar."""
    old, young = (age[rows & np.isfinite(age)] for rows in (near, ~near))
    return bool(len(old) and len(young) and len(old) + len(young) > len(age) / 2 and young.max() < old.min())


def _is_outcome(profile: Profile, remaining: Floats) -> bool:
    """Whether a value that is fixed for each machine says which machines failed."""
    if profile.distinct != 2 or profile.rises + profile.falls:
        return False
    firsts = np.setdiff1d(np.arange(len(profile.rows)), profile.followed + 1)
    failed, high = np.isfinite(remaining[profile.rows[firsts]]), profile.values[firsts] == profile.highest
    often = min(failed.sum(), (~failed).sum()) >= _LIVES_FOR_AN_OUTCOME
    return bool(often and len(np.unique(failed == high)) == 1)


def _is_per_life(profile: Profile, answer: Floats) -> bool:
    """Whether the column is this number, which is the same all through a life, in some unit."""
    known = np.isfinite(answer[profile.rows])
    values, answer = profile.values[known], answer[profile.rows[known]]
    return len(np.unique(values)) > _FEWEST_LIVES + 1 and _unexplained(values, answer) < 1e-6


def _unexplained(target: Floats, source: Floats) -> float:
    variance = target.var()
    return float(fit_line(target, source)[0].var() / variance) if variance else 1.0


def _is_countdown(profile: Profile, remaining: Floats, ages: Floats) -> bool:
    """Whether the column is a straight line in the remaining time (N,), perhaps capped, where no age is."""
    left = remaining[profile.rows]
    known = np.isfinite(left)
    sloping = known & (profile.values > profile.lowest) & (profile.values < profile.highest)
    if sloping.sum() < FEWEST_ROWS:
        return False
    values, left_sloping = profile.values[sloping], left[sloping]
    error = _unexplained(values, left_sloping)
    # Days counted down in an hourly log are a staircase, which misses its line by the rounding.
    rounding = profile.resolution**2 / 12 / values.var() if values.var() else 0.0
    if error > _NEAR_EXACT + min(rounding, 0.01):
        return False
    slope = fit_line(values, left_sloping)[1]
    line = values.mean() + slope * (left[known] - left_sloping.mean())
    misses = np.clip(line, profile.lowest, profile.highest) - profile.values[known]
    if np.mean(misses**2) > 0.02 * profile.values[known].var():
        return False
    for age in ages[profile.rows[sloping]].T:
        aged = np.isfinite(age)
        if aged.sum() >= FEWEST_ROWS and _unexplained(left_sloping[aged], age[aged]) <= 10 * error + 1e-9:
            return False
    return True
