from types import SimpleNamespace

import numpy as np
import pytest

from modewatch.models.forecast.sharing import row_shares
from modewatch.offline_training.forecasting.blending import BlendFitter
from modewatch.offline_training.forecasting.validation.folds import Fold
from modewatch.offline_training.forecasting.validation.trials import HeldOut, Trial
from modewatch.offline_training.histories.passages import Passages, TargetSpec, Ticks


@pytest.mark.parametrize("share", [0.3, 1.0])
def test_the_true_blend_is_found_however_rare_the_events(share):
    random, count = np.random.default_rng(0), 5000
    at_risk = np.arange(count) < 500
    risks = {"trend": np.where(at_risk, 0.3, 1e-4), "chain": np.full(count, 0.03)}
    happened = random.random(count) < share * risks["trend"] + (1 - share) * risks["chain"]
    passages, grid = Passages(np.zeros(count), happened), np.arange(2.0)
    tested = Fold(np.array([-np.inf]), np.array([np.inf]))
    table = np.array([[0.0, 0.0], [1.0, 1.0]])
    machine, time = np.zeros(count, int), np.zeros(count)
    trial = Trial(machine, time, passages, passages, [tested], grid, Ticks(1, False), table, follow_up=None)
    held_out = {
        method: HeldOut([np.column_stack([risk, 1 - risk])[trial.tested]], [table])
        for method, risk in risks.items()
    }
    target = SimpleNamespace(events=happened.sum(), spec=TargetSpec(None, (0,), (), (0,)), reach=None)
    situation = SimpleNamespace(trial=trial, target=target, row_weight=1.0)
    assert BlendFitter(situation, held_out, 1.0).shares()["trend"] == pytest.approx(share, abs=0.1)


def test_age_yields_to_an_imminent_risk_and_everything_to_a_claim():
    risks = np.array([[0.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 0.0]])
    shares = row_shares(
        {"age": 0.2, "trend": 0.8, "degradation": 0.0}, risks, [None, None, np.array([0, 0, 0.5])]
    )
    np.testing.assert_allclose(shares.T, [[0.2, 0.8, 0.0], [0.0, 1.0, 0.0], [0.1, 0.4, 0.5]], atol=1e-12)
