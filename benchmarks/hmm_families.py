"""The four families side by side on the paper's two public data sets, as in its Tables 3.5 and 3.6.

Air quality: UCI Air Quality (De Vito). Volvo: derived from BPI Challenge 2013 (Volvo IT, Ghent University).
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.hmm_study import FAMILIES
from modewatch.offline_training.modes.comparison import difference, normalised_log_likelihood
from modewatch.offline_training.modes.selection import learn_modes
from modewatch.offline_training.modes.sequences import Sequences


def air_quality(data):
    """40 sequences of 48 hours, each of the 12 columns split at its median."""
    table = pd.read_csv(data / "air_quality/AirQualityUCI.csv", sep=";", decimal=",", nrows=1920)
    table = table.loc[:, "CO(GT)":"AH"].drop(columns="NMHC(GT)").replace(-200, np.nan)
    return (table > table.median()).astype(float).where(table.notna()).to_numpy().reshape(40, 48, 12)


def volvo(data):
    """151 sequences of 50 incidents, with three binary features."""
    table = pd.read_csv(data / "volvo/incidents.csv").sort_values(["sequence", "position"])
    codes = table.drop(columns=["sequence", "position"]).apply(lambda column: column.factorize(sort=True)[0])
    return codes.to_numpy(float).reshape(151, 50, 3)


def as_sequences(cube):
    count, length, features = cube.shape
    return Sequences(
        cube.reshape(-1, features), np.arange(count + 1) * length, np.arange(count), (2,) * features
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds air_quality and volvo")
    parser.add_argument("--thorough", action="store_true", help="ten folds and thirty restarts")
    options = parser.parse_args()
    print("| data | family | modes | 100 x NLL | parameters | asymmetric less this, 95% interval | CPU s |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for read in (air_quality, volvo):
        cube = read(options.data)
        tested = np.arange(len(cube)) % 5 == 4
        training, test = as_sequences(cube[~tested]), as_sequences(cube[tested])
        learned, seconds = {}, {}
        for family in FAMILIES:
            started = time.process_time()
            learned[family] = learn_modes(training, family=family, thorough=options.thorough).hmm
            seconds[family] = time.process_time() - started
        for family, hmm in learned.items():
            _, low, high = difference(learned["asymmetric"], hmm, test)
            interval = f"{100 * low:.2f} to {100 * high:.2f}" if family != "asymmetric" else ""
            scores = f"{hmm.modes} | {100 * normalised_log_likelihood(hmm, test):.1f} | {hmm.parameters}"
            print(
                f"| {read.__name__} | {family} | {scores} | {interval} | {seconds[family]:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
