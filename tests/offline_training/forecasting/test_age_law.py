import numpy as np
import pytest
from lifelines import KaplanMeierFitter

from modewatch.offline_training.forecasting.age_law import fit_age_law
from modewatch.offline_training.histories.lives import Lives
from modewatch.offline_training.histories.passages import Ticks

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("lengths", "tolerance"),
    [
        # Each of a few recurring lengths gets a hazard of its own, so only the weak prior differs.
        (RANDOM.integers(10, 20, 4000), 0.002),
        (np.ceil(100 * RANDOM.weibull(3, 4000)), 0.02),
    ],
    ids=["recurring lengths", "pooled hazards"],
)
def test_the_law_is_kaplan_meiers_with_late_entry_and_censoring(lengths, tolerance):
    random, count, longest = np.random.default_rng(1), len(lengths), int(np.quantile(lengths, 0.9))
    entry = random.integers(0, longest, count) * (random.random(count) < 0.7)
    withdrawn = entry + random.integers(1, 2 * longest, count)
    seen = lengths > entry
    entry, leave, ended = entry[seen], np.minimum(lengths, withdrawn)[seen], (lengths <= withdrawn)[seen]
    tick, start = 0.25, random.integers(0, 1000, len(entry)).astype(float)
    lives = Lives(np.arange(len(entry)), start, start + tick * (leave - entry), tick * entry, ended)

    ages = np.arange(float(longest))
    found = fit_age_law(lives, (0,), Ticks(tick, between_readings=False)).table(ages)[0]
    expected = KaplanMeierFitter().fit(leave, ended, entry=entry).predict(ages)
    np.testing.assert_allclose(found, expected, atol=tolerance)
