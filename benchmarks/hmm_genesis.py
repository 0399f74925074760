"""How well the modes agree with a controller's own states, which training never sees.

The data are the Genesis pick-and-place demonstrator's (inIT, TH OWL; CC BY-NC-SA).
"""

import argparse
from pathlib import Path

import polars as pl
from sklearn.metrics import adjusted_rand_score

from modewatch.offline_training import api

READING = {"time": "Timestamp", "modes_only": True}


def models(log, seed):
    yield "default", api.train(log, seed=seed, **READING)
    yield "`--lags`", api.train(log, seed=seed, lags=True, **READING)
    plain = api.train(log, seed=seed, family="independent", **READING)
    yield "`--family independent`", plain
    yield "the default, `--from` that model", api.train(log, seed=seed, earlier=plain, **READING)


def agreement(model, part):
    return adjusted_rand_score(part["Label"], api.predict(model, part.drop("Label"))["mode"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds genesis")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    table = pl.read_csv(options.data / "genesis/states.csv.gz")
    training, test = table[: len(table) // 2], table[len(table) // 2 :]
    rows = {}
    for seed in options.seeds:
        for name, model in models(training.drop("Label"), seed):
            scores = (f"{agreement(model, half):.2f}" for half in (training, test))
            rows.setdefault(name, []).append((str(model.hmm.modes), *scores))
    print("| options | modes | adjusted Rand index, first half | second half |")
    print("|---|--:|--:|--:|")
    for name, results in rows.items():
        print(f"| {name} | {' | '.join(map(', '.join, zip(*results, strict=True)))} |")


if __name__ == "__main__":
    main()
