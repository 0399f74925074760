"""The paper's simulation study (section 3.5): the four families, learned from random HMM-As."""

import argparse
import time
from itertools import product

import numpy as np

from modewatch.models.hmm.sampling import random_hmm, sample
from modewatch.offline_training.modes.comparison import log_likelihoods
from modewatch.offline_training.modes.selection import learn_modes
from modewatch.offline_training.modes.sequences import Sequences

FAMILIES = ("independent", "shared", "tree", "asymmetric")
LENGTHS = {50: 10, 200: 10, 1000: 20}
TEST_SEQUENCES, TEST_LENGTH = 10_000, 20
# The paper's independent models grow to 45 states, so the usual cap would handicap them.
MOST_MODES = 48


def drawn(hmm, sequences, length, random):
    values, _, offsets = sample(hmm, sequences, length, random)
    return Sequences(values, offsets, np.arange(sequences), hmm.levels)


def cell(gap, hmm, best):
    mark = "**" if best else ""
    return f"{mark}{gap:.2f}{mark} ({hmm.modes}, {hmm.parameters})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, nargs="+", choices=LENGTHS, default=list(LENGTHS))
    parser.add_argument("--modes", type=int, nargs="+", default=[2, 6])
    parser.add_argument("--features", type=int, nargs="+", default=[3, 6, 10, 14, 18])
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--thorough", action="store_true", help="ten folds and thirty restarts")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"| sequences | true modes | features | {' | '.join(options.families)} | CPU s |")
    print("|--:" * (4 + len(options.families)) + "|")
    for sequences, modes, features in product(options.sequences, options.modes, options.features):
        random = np.random.default_rng([options.seed, modes, features])
        truth = random_hmm((2,) * features, modes, random)
        test = drawn(truth, TEST_SEQUENCES, TEST_LENGTH, random)
        training = drawn(truth, sequences, LENGTHS[sequences], random)
        ideal, started = log_likelihoods(truth, test).mean(), time.process_time()
        learned = [
            learn_modes(training, family=family, most_modes=MOST_MODES, thorough=options.thorough).hmm
            for family in options.families
        ]
        seconds = time.process_time() - started
        gaps = [ideal - log_likelihoods(hmm, test).mean() for hmm in learned]
        cells = (cell(gap, hmm, best=gap == min(gaps)) for gap, hmm in zip(gaps, learned, strict=True))
        print(f"| {sequences:,} | {modes} | {features} | {' | '.join(cells)} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
