import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modewatch.offline_training.evaluation.alerts import FollowedReadings, replay_alerts
from modewatch.offline_training.histories.passages import Passages


def replay(lives, horizon):
    """Each life is its risks, one a day up to its last day, and whether an event ended it."""
    sizes = [len(risks) for risks, _ in lives]
    remaining = np.concatenate([np.arange(size)[::-1] for size in sizes]) * 1.0
    passages = Passages(remaining, np.repeat([ended for _, ended in lives], sizes))
    readings = FollowedReadings(passages, np.repeat(np.arange(len(lives)), sizes), 14 * 86400.0, True, False)
    return replay_alerts(readings, np.concatenate([risks for risks, _ in lives]), horizon, 0.5, "model")


def test_a_worked_example():
    found = replay(
        [
            ([0.0, 0.6, 0.1, 0.6, 0.3, 0.9, 0.9], True),
            ([0.0, 0.0, 0.0, 0.0, 0.9], True),
            ([0.0, 0.0, 0.7, 0.7], False),
        ],
        horizon=2,
    )
    assert (found.events, found.caught, found.warning_time, found.false_alarms) == (2, 1, 3, 1)
    assert (found.pages, found.pages_per_machine_week, found.life_thrown_away) == (4, 2, 0.5)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.tuples(st.lists(st.floats(0, 1), min_size=1, max_size=8), st.booleans()), min_size=1, max_size=5
    ),
    st.integers(1, 4),
)
def test_counts_agree_with_following_each_life_reading_by_reading(lives, horizon):
    pages, false_alarms, warnings = 0, 0, []
    for risks, ended in lives:
        since = warning = None
        for left, risk in zip(range(len(risks) - 1, -1, -1), risks, strict=True):
            if since is None and risk >= 0.5:
                since, pages = left, pages + 1
            elif since is not None and risk < 0.25:
                since, false_alarms = None, false_alarms + (left + 1 > horizon)
            if since is not None and ended and 0 < left <= horizon and warning is None:
                warning = since
        warnings += [warning] if warning else []
    found = replay(lives, horizon)
    assert (found.pages, found.false_alarms, found.caught) == (pages, false_alarms, len(warnings))
    assert found.warning_time == (pytest.approx(np.median(warnings)) if warnings else None)
