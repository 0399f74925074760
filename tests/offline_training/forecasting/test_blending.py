import numpy as np
import pytest

from modewatch.offline_training.forecasting.validation.blending import BlendFitter
from modewatch.offline_training.forecasting.validation.folds import Fold
from modewatch.offline_training.forecasting.validation.trials import HeldOut, Trial
from modewatch.offline_training.histories.passages import Passages, Ticks


@pytest.mark.parametrize("share", [0.3, 1.0])
def test_the_true_blend_is_found_however_rare_the_events(share):
    random, count = np.random.default_rng(0), 5000
    at_risk = np.arange(count) < 500
    risks = {"trend": np.where(at_risk, 0.3, 1e-4), "age": np.full(count, 0.03)}
    happened = random.random(count) < share * risks["trend"] + (1 - share) * risks["age"]
    passages, grid = Passages(np.zeros(count), happened), np.arange(2.0)
    tested = Fold(np.array([-np.inf]), np.array([np.inf]))
    table = np.array([[0.0, 0.0], [1.0, 1.0]])
    machine, time = np.zeros(count, int), np.zeros(count)
    trial = Trial(machine, time, passages, passages, [tested], grid, Ticks(1, False), table, follow_up=None)
    held_out = {
        method: HeldOut([np.column_stack([risk, 1 - risk])], [table]) for method, risk in risks.items()
    }
    assert BlendFitter(trial, held_out).shares()["trend"] == pytest.approx(share, abs=0.07)
