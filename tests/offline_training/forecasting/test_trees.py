import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from modewatch.models.forecast.trees import Trees
from modewatch.offline_training import api
from modewatch.offline_training.forecasting.trees.boosting import boost
from modewatch.offline_training.forecasting.trees.hazards import fit_score_law


def test_the_arrays_give_the_librarys_own_scores(monkeypatch):
    random, fit, fitted = np.random.default_rng(0), HistGradientBoostingClassifier.fit, []

    def watched(self, bins, *rest):
        fitted.append(fit(self, bins, *rest).decision_function(bins[-600:]))

    monkeypatch.setattr(HistGradientBoostingClassifier, "fit", watched)
    inputs = np.column_stack([random.normal(size=(600, 3)), random.integers(0, 2, 600)])
    soon = 1.0 * (inputs[:, 0] * inputs[:, 3] + random.normal(size=600) > 1)
    places, thresholds, leaves = boost(inputs, soon, 1.001 - soon, seed=0)
    trees = Trees(clock=(), life=1, inputs=places, thresholds=thresholds, leaves=leaves)
    assert np.ptp(fitted[0]) > 1
    np.testing.assert_allclose(trees.scores(inputs), fitted[0], atol=1e-9)


def test_a_proportional_hazard_is_recovered_from_censored_passages():
    random = np.random.default_rng(0)
    scores, seen_for = random.uniform(-2, 2, 20_000), random.integers(0, 300, 20_000)
    ticks = np.floor(random.exponential(200 * np.exp(-scores)))
    law = fit_score_law(scores, np.minimum(ticks, seen_for), ticks <= seen_for, near=10)
    probes, grid = np.array([-1.5, 0.0, 1.5]), np.array([4.0, 30, 100])
    expected = np.exp(-np.outer(np.exp(probes) / 200, grid + 1))
    np.testing.assert_allclose(law.weights(probes) @ law.table(grid), expected, atol=0.015)


def drives(seed):
    """Most never fail. One fails ten steps after both of its sensors have jumped."""
    random, frames = np.random.default_rng(seed), []
    for machine in range(150):
        jumps = np.where(random.random(2) < 0.45, random.integers(5, 60, 2), 999)
        time = np.arange(min(80, jumps.max() + 10))
        readings = {name: random.normal(3 * (time >= jump)) for name, jump in zip("ab", jumps, strict=True)}
        marks = np.where(time == jumps.max() + 9, "failure", "")
        frames.append(
            pd.DataFrame({"machine": machine, "time": time + 500, **readings, "maintenance": marks})
        )
        frames[-1]["soon"] = time >= jumps.max()
    return pd.concat(frames, ignore_index=True)


def test_trees_find_a_rare_pattern_and_survive_the_model_file(tmp_path):
    api.save(api.train(drives(0), ignore=["soon"], modes=1, forecaster="trees"), tmp_path / "model.json")
    later = drives(1)
    found = api.predict(api.load(tmp_path / "model.json"), later, horizon=10)
    risk = found[next(name for name in found.columns if name.startswith("risk"))].to_numpy()
    assert roc_auc_score(later["soon"], risk) > 0.95
    assert 0.6 < risk.mean() / later["soon"].mean() < 1.6
