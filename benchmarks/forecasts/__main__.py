"""Train with default settings and score the forecasts, beside age alone and boosted trees.

Choose settings with --validation, which uses the training machines only. Score the test sets last.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import DATASETS
from benchmarks.forecasts.figures import HEADER, Figures, line
from benchmarks.forecasts.rows import boosted_trees, forecast_rows, pool
from benchmarks.forecasts.trials import last_readings, trials
from modewatch.offline_training.simulator.nozzles import TICK
from modewatch.offline_training.training import TrainingOptions, train

HOUR, DAY = 3600, 86400
CAP, NEAR, MET_LATE = 125, 50, 30


class Horizon(NamedTuple):
    risk: float
    brier: float = np.inf


def _against_trees(runs, horizon, **task):
    return pool(
        [
            forecast_rows(model, test, horizon) | {"trees": boosted_trees(model, training, test, **task)}
            for model, training, test in runs
        ]
    )


def _each_kind(runs, horizon, unit, unit_name):
    """The headline's figures, and a line for it and for each unplanned kind that every fold can score."""

    def figures(kind):
        return Figures(pool([forecast_rows(model, test, horizon, kind) for model, _, test in runs]), unit)

    kinds = runs[0][0].kinds
    shared = set.intersection(*(set(model.forecasts.kinds) for model, _, _ in runs))
    named = {"any kind": figures(None)} | {
        kinds[k].name: figures(k) for k in sorted(shared) if not kinds[k].planned
    }
    score = f"Brier score integrated to {horizon.brier / unit:g} {unit_name}"
    return named, [found.crps(f"{name}: {score}") for name, found in named.items()]


def turbofan(runs, validation):
    figures = Figures(_against_trees(runs, Horizon(CAP), cap=CAP))
    # Every row of a held-out engine could have been the last of a test engine.
    chosen, where = (1.0, "all rows") if validation else (figures.rows["last"], "last rows")
    cut = [
        forecast_rows(model, last_readings(test, MET_LATE, validation), Horizon(CAP))
        for model, _, test in runs
    ]
    late = Figures(pool(cut))
    return [
        figures.rmse(f"RMSE capped at {CAP}, {where}", "capped", CAP, chosen),
        figures.rmse("the same forecast against the uncapped truth", "capped", chosen=chosen),
        figures.rmse("RMSE of the mean against the uncapped truth", "mean", chosen=chosen, trees=False),
        figures.crps("CRPS, cycles"),
        figures.coverage("90% coverage, %"),
        *figures.interval_scores(NEAR, "cycles"),
        late.coverage(f"cut to {MET_LATE} cycles: coverage, %"),
        late.coverage("the same at the last row", late.rows["last"]),
    ]


def few_lives(runs, validation):
    """The mean of the runs' errors. They share their test engines, and so their resamples."""
    each = [Figures(_against_trees([run], Horizon(CAP), cap=CAP)) for run in runs]
    errors = [own.errors("capped", CAP, 1.0 if validation else own.rows["last"]) for own in each]
    covered = Figures(pool([own.rows for own in each])).coverage("90% coverage, %")
    return [line(f"RMSE capped at {CAP}", *np.mean(errors, axis=0)), covered]


def each_run(runs, validation):
    lines = []
    for number, (model, _, test) in enumerate(runs, 1):
        figures = Figures(forecast_rows(model, test, Horizon(CAP)))
        found = [figures.coverage("90% coverage, %"), figures.interval_scores(np.inf, "")[1]]
        names = ["90% coverage, %", "interval score, as a share of age's"]
        lines += [
            [f"run {number}: " * (len(runs) > 1) + name, *own[1:]]
            for name, own in zip(names, found, strict=True)
        ]
    return lines


def to_failure(runs, validation):
    figures = Figures(_against_trees(runs, Horizon(30)))
    return [
        figures.rmse("RMSE of the mean", "mean"),
        figures.crps("CRPS"),
        figures.coverage("90% coverage, %"),
    ]


def devices(runs, validation):
    figures = Figures(_against_trees(runs, Horizon(14 * DAY, 14 * DAY), within=14 * DAY), DAY)
    return [
        figures.auc("AUC at 14 days"),
        figures.crps("Brier score integrated to 14 days"),
        *figures.calibration(),
    ]


def drives(runs, validation):
    figures = Figures(_against_trees(runs, Horizon(720, 720), within=720))
    return [
        figures.auc("AUC at 720 hours"),
        figures.brier("Brier score at 720 hours"),
        *figures.calibration(),
    ]


def azure(runs, validation):
    named, lines = _each_kind(runs, Horizon(2 * DAY, 2 * DAY), HOUR, "hours")
    longer = _each_kind(runs, Horizon(2 * DAY, 14 * DAY), DAY, "days")[1]
    return [*lines, *longer, named["any kind"].auc("AUC at 2 days"), *named["any kind"].calibration()]


def printers(runs, validation):
    named, lines = _each_kind(runs, Horizon(4 * HOUR, 120 * HOUR), HOUR, "hours")
    coverages = [figures.coverage(f"{name}: 90% coverage, %") for name, figures in named.items()]
    error = Figures(_against_trees(runs, Horizon(4 * HOUR)), HOUR).rmse(
        "any kind: RMSE of the mean, hours", "mean"
    )
    # Four hours are a quarter of a printer's life, as 50 cycles are of an engine's.
    near = [
        cells
        for time in (4 * HOUR, NEAR * TICK)
        for cells in named["any kind"].interval_scores(time, "hours")
    ]
    return [error, *lines, *coverages, *near]


def intervals(runs, validation):
    figures = Figures(pool([forecast_rows(model, test, Horizon(8 * HOUR)) for model, _, test in runs]), HOUR)
    return [figures.crps("CRPS of the next interval, hours"), figures.coverage("90% coverage, %")]


SETS = {
    "fd001": turbofan,
    "fd002": turbofan,
    **dict.fromkeys(("fd001-2", "fd001-5", "fd001-10"), few_lives),
    **dict.fromkeys(("filters", "batteries", "bearings"), to_failure),
    "drives": drives,
    "devices": devices,
    "azure": azure,
    "printers": printers,
    "intervals": intervals,
    **dict.fromkeys(("readme", "printers-faster", "filters-faster", "filters-faster-blind"), each_run),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    stage = parser.add_mutually_exclusive_group(required=True)
    stage.add_argument("--validation", action="store_true", help="cross-validate on the training machines")
    stage.add_argument("--test", action="store_true", help="score the test machines")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--folds", type=int, metavar="N", help="run only the first N of the five folds")
    parser.add_argument("--modes", type=int, help="as for `train`; published figures use the default")
    parser.add_argument("--forecaster", default="auto", help="as for `train`")
    options = parser.parse_args()

    print("| " + " | ".join(HEADER) + " |\n" + "|---" * len(HEADER) + "|")
    for name in options.sets:
        planned = DATASETS[name].planned if name in DATASETS else ()
        settings = TrainingOptions(planned=planned, modes=options.modes, forecaster=options.forecaster)
        runs = []
        for training, test in trials(name, options.data, options.validation)[: options.folds]:
            start = time.process_time()
            model = train(training, settings)
            runs.append((model, training, test))
            shares = {
                method: round(share, 2) for method, share in model.forecasts.headline.whole.shares.items()
            }
            spent = time.process_time() - start
            print(f"{name}: {model.hmm.modes} modes, {shares}, {spent:.0f} s of CPU", file=sys.stderr)
        for cells in SETS[name](runs, options.validation):
            print("| " + " | ".join([name, *cells, *[""] * len(HEADER)][: len(HEADER)]) + " |", flush=True)
    credits = dict.fromkeys(DATASETS[name].credit for name in options.sets if name in DATASETS)
    print("\nBrackets hold 95% intervals. A difference is modewatch less its rival, on the same resamples.")
    print("Printers and intervals are simulated." + (f" Data: {'; '.join(credits)}." if credits else ""))


if __name__ == "__main__":
    main()
