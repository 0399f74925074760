import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from modewatch.offline_training import api
from tests.offline_training.fleets import fleet


def test_printers_stages_tell_the_true_wear_and_workload_is_load(printers):
    truth = api.simulate(printers=6, days=10, seed=1, truth=True)
    rows = api.predict(printers.model, printers.frame).join(truth, on=["machine", "time"])
    commonest = rows.group_by("stage", "true_mode").len().group_by("stage").agg(pl.col("len").max())
    assert commonest["len"].sum() / len(rows) > 0.8 and printers.model.loads == ("workload",)
    for kind, wear in (("purge", "drying"), ("clean", "dusty")):
        assert rows.filter(stage=f"late, towards {kind}")["true_mode"].mode()[0] == wear


def test_a_life_worsens_in_order_and_maintenance_clears_it(wearing):
    log = fleet(10, lives=2, seed=3)
    rows = api.predict(wearing, log).with_columns(left=pl.Series(log["left"].to_numpy()))
    assert set(rows.filter(pl.col("left") <= 2)["condition"]) <= {"degrading", "critical"}
    assert set(rows.filter(pl.col("left").shift() == 0)["condition"]) == {"healthy"}
    episodes = api.predict(api.edit(wearing, critical=8), log, episodes=True).drop_nulls("end")
    repairs = set(zip(*log[log["left"] == 0][["machine", "time"]].T.to_numpy(), strict=True))
    critical = episodes.filter(condition="critical")
    assert len(critical) >= 8 and set(critical.select("machine", "end").rows()) <= repairs
    last = api.predict(wearing, log, last=True)
    assert (
        set(last["condition"]) == {"healthy"} and last["condition_since"].to_list() == last["time"].to_list()
    )


def test_episodes_are_the_runs_of_the_condition_column(printers):
    rows = api.predict(printers.model, printers.frame)
    with warnings.catch_warnings(action="ignore"):
        episodes = api.predict(printers.model, printers.frame, episodes=True)
    settled = rows.filter(pl.col("time") < pl.col("time").max().over("machine") - pl.duration(minutes=20))
    starts = settled.filter(pl.col("condition") != "healthy", pl.col("time") == pl.col("condition_since"))
    fields = ["condition", "stage", "reason"]
    assert len(starts) > 50
    assert (
        episodes.select("machine", "start", *fields).rows()
        == starts.select("machine", "time", *fields).rows()
    )


def test_every_due_forecast_and_every_condition_but_healthy_has_a_reason(printers):
    model = printers.model
    soon, very_soon = (api.predict(model, printers.frame, horizon=horizon) for _, horizon in model.horizons)
    explained = (soon["risk"] >= 0.5) | (soon["condition"] != "healthy")
    assert (soon["reason"].is_not_null() == explained).all()
    assert set(very_soon.filter(pl.col("risk") >= 0.5)["condition"]) == {"critical"}


def test_sensors_that_say_nothing_give_no_stages_and_age_is_the_reason():
    model = api.train(fleet(20, lives=3, telling=False).drop(columns="left"), modes=1)
    assert model.stages == () and {mode.severity for mode in model.modes} == {"ok"}
    rows = api.predict(api.edit(model, warning=40), fleet(2, lives=2, seed=1, telling=False))
    assert "degrading" not in rows["condition"].to_list()
    assert rows["reason"].str.contains(r"^age \d+, maintenance usually comes at \d").sum() > 10


def test_after_a_long_silence_the_last_maintenance_is_not_trusted(wearing):
    log = fleet(1, lives=2, seed=3)
    young = int(np.flatnonzero(log["left"] == 0)[0]) + 5
    log.loc[young:, "time"] += 2000
    rows = api.predict(wearing, log[: young + 10], horizon=5)[young:]
    assert rows["condition"].to_list() == ["unknown"] * 3 + ["healthy"] * 7
    assert rows["risk"].median() < 0.05


def test_a_released_model_has_no_condition_and_says_how_to_get_one():
    model = api.load(Path(__file__).parents[2] / "released/model-1.json")
    log = pl.DataFrame({"machine": "m", "time": [1, 2], "flow": 5.0, "pressure": 1.0})
    with pytest.warns(UserWarning, match="Retraining adds one"):
        rows = api.predict(model, log)
    assert rows["condition"].is_null().all() and rows["mode"].is_not_null().all()
    with pytest.raises(api.InputError, match="Retraining adds one"):
        api.predict(model, log, episodes=True)
    with pytest.raises(api.InputError, match="retraining adds"):
        api.edit(model, limit="flow>=9")


def test_a_planned_visit_that_renews_nothing_clears_nothing():
    past = fleet(8, lives=3).drop(columns="left")
    visits = (past["time"] % 17 == 0) & (past["maintenance"] == "")
    model = api.train(
        past.assign(maintenance=past["maintenance"].mask(visits, "visit")),
        planned="visit",
        modes=1,
        forecaster="age",
    )
    log = fleet(1, seed=3)[:15].assign(
        flow=lambda log: log["flow"] + 50, maintenance=["", "", "", "visit", ""] * 3
    )
    assert api.predict(model, log, episodes=True)["condition"].to_list() == ["abnormal"]
    assert api.predict(model, log[:14], last=True)["condition"][0] == "abnormal"


def test_lives_of_one_step_train():
    log = fleet(3, life=20).drop(columns=["left", "maintenance"])
    assert api.train(log, events=log[["machine", "time"]], modes=1, forecaster="age").stages == ()
