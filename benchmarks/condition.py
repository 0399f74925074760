"""The condition with default settings, on real pump faults, printers, turbofans and bearings.

Pump: SKAB (Katser and Kozitsin 2020). Bearings: FEMTO (Nectoux et al. 2012). Turbofans: NASA C-MAPSS.
"""

import argparse
import gzip
import warnings
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.datasets import TURBOFAN_COLUMNS, turbofan_remaining
from modewatch.models.condition.judging import CONDITIONS
from modewatch.offline_training import api

TRAINING_ROWS = 400
WINDOW = 60
SICK = pl.col("condition") != "healthy"


def interval(figure, groups, draws=1000):
    """A figure of summed rows, and its 95% interval when the rows are resampled."""
    groups, random = np.asarray(groups, float), np.random.default_rng(0)
    resampled = [
        figure(groups[random.integers(len(groups), size=len(groups))].sum(axis=0)) for _ in range(draws)
    ]
    return "{:.3g} ({:.3g} to {:.3g})".format(
        figure(groups.sum(axis=0)), *np.quantile(resampled, [0.025, 0.975])
    )


def nab_points(flagged, changes, seconds):
    """The points of one run, and its false alarms. An alarm is a row where the flag flips."""
    alarms = seconds[np.diff(flagged, prepend=False)]
    points, timely = 0.0, np.zeros(len(alarms), bool)
    for change in seconds[changes]:
        within = (change <= alarms) & (alarms <= change + WINDOW)
        place = np.pi * ((alarms[within][:1] - change) / WINDOW - 0.5)
        points += (0.445 - 0.555 * np.tanh(place[0]) / np.tanh(np.pi / 2)) if len(place) else -1
        timely |= within
    return points - 0.11 * (~timely).sum(), (~timely).sum()


def pump(data):
    def read(path):
        return pl.read_csv(gzip.decompress(path.read_bytes()), separator=";").with_columns(
            machine=pl.lit(path.name)
        )

    runs, answers = (
        [read(path) for path in sorted((data / "pump/runs").iterdir())],
        ["anomaly", "changepoint"],
    )
    model = api.train(
        pl.concat(run[:TRAINING_ROWS] for run in runs).drop(answers), time="datetime", modes_only=True
    )
    for name, start in (("whole runs", 0), ("later rows alone", TRAINING_ROWS)):
        counts = []
        for run in runs:
            flagged = (
                api.predict(model, run[start:].drop(answers))
                .select(SICK)
                .to_numpy()[TRAINING_ROWS - start :, 0]
            )
            later = run[TRAINING_ROWS:]
            faulty, changes = (later[answer].to_numpy() > 0 for answer in answers)
            points = nab_points(
                flagged, changes, later["datetime"].str.to_datetime().dt.epoch("s").to_numpy()
            )
            rows = [flagged & faulty, flagged & ~faulty, faulty, ~faulty, changes]
            counts.append([*map(np.sum, rows), *points])
        yield f"pump, {name}: F1", interval(lambda c: 2 * c[0] / (c[0] + c[1] + c[2]), counts)
        yield "false rows, %", interval(lambda c: 100 * c[1] / c[3], counts)
        yield "NAB score", interval(lambda c: 50 * (c[5] + c[4]) / c[4], counts)
        yield "false alarms", int(np.sum(counts, axis=0)[6])
        yield "faults found", f"{sum(run[0] > 0 for run in counts)} of {len(runs)}"
    healthy = read(data / "pump/healthy.csv.gz")
    half = len(healthy) // 2
    model = api.train(healthy[:half], time="datetime", modes_only=True)
    episodes, flagged = api.predict(model, healthy[half:], episodes=True), api.predict(model, healthy[half:])
    yield "healthy pump, later half: episodes", f"{len(episodes)} in {len(flagged):,} rows"
    yield "their share of the rows, %", f"{100 * flagged.select(SICK.mean()).item():.1f}"


def printers(_):
    for seed in (20, 21, 22):
        model, truth = (
            api.train(api.simulate(seed=seed)),
            api.simulate(printers=40, seed=seed + 100, truth=True),
        )
        ended = pl.col("maintenance").is_not_null()
        truth = truth.with_columns(life=ended.shift(fill_value=False).cum_sum().over("machine"))
        rows = api.predict(model, truth).join(truth, on=["machine", "time"], maintain_order="left")
        commonest = rows.group_by("stage", "true_mode").len().group_by("stage").agg(pl.col("len").max())
        rank = pl.col("condition").replace_strict({name: rank for rank, name in enumerate(CONDITIONS)})
        lives = (
            rows.group_by("machine", "life")
            .agg(
                worsens=(rank > rank.shift(fill_value=0)).sum(),
                warned=(pl.col("condition") == "degrading").any(),
                ended=ended.any(),
            )
            .filter("ended")
        )
        yield f"printers, seed {seed}: stages, with the empty one", len(commonest)
        yield "rows whose stage agrees with the truth, %", f"{100 * commonest['len'].sum() / len(rows):.1f}"
        yield "times that the condition worsens in a life", f"{lives['worsens'].mean():.2f}"
        yield "maintenance preceded by degrading, %", f"{100 * lives['warned'].mean():.1f}"


def with_time_left(rows, after=0):
    return rows.with_columns(left=pl.col("time").max().over("machine") - pl.col("time") + after)


def turbofan(data):
    options = {"columns": TURBOFAN_COLUMNS, "machine": "unit", "time": "cycle", "run_to_failure": True}
    model = api.train(data / "turbofan/train_FD002.txt.gz", **options)
    rows = api.predict(model, data / "turbofan/test_FD002.txt.gz")
    rows = with_time_left(rows, turbofan_remaining(data, "FD002")[rows["machine"].cast(int).to_numpy() - 1])
    near, far = rows.filter(pl.col("left") <= 20), rows.filter(pl.col("left") > 150)
    warned = near["condition"].is_in(["degrading", "critical"]).sum()
    yield "FD002: modes", model.hmm.modes
    yield "rows within 20 cycles that are degrading or critical", f"{warned} of {len(near)}"
    shares = far.group_by("machine").agg(SICK.sum(), pl.len()).sort("machine").drop("machine").to_numpy()
    yield (
        "rows with over 150 cycles left that are not healthy, %",
        interval(lambda c: 100 * c[0] / c[1], shares),
    )


def bearings(data):
    model = api.train(data / "bearings/train.csv.gz", run_to_failure=True)
    left = pl.col("left")
    last_healthy = left.filter(~SICK).min()
    lives = (
        with_time_left(api.predict(model, data / "bearings/test.csv.gz"))
        .group_by("machine")
        .agg(first=left.filter(SICK).max(), last=left.filter(left < last_healthy).max(), share=SICK.mean())
    )
    yield "bearings: not healthy from before their failure on", f"{(lives['last'] > 0).sum()} of {len(lives)}"
    for name, column in (("last", "that warning's length"), ("first", "time from the first episode")):
        minutes = lives[name].drop_nulls() / 60
        yield f"{column}, minutes", f"{minutes.median():.0f} ({minutes.min():.1f} to {minutes.max():.0f})"
    yield "share of a life that is not healthy, median, %", f"{100 * lives['share'].median():.0f}"


SETS = {run.__name__: run for run in (pump, printers, turbofan, bearings)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| figure | result |\n|---|---|")
    for name in options.sets:
        for figure, result in SETS[name](options.data):
            print(f"| {figure} | {result} |", flush=True)


if __name__ == "__main__":
    main()
