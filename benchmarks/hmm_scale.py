"""Time and memory of the default `learn_modes` as the rows grow, on 20 sensors drawn from six modes."""

import argparse
import time
import tracemalloc

import numpy as np

from modewatch.models.hmm.sampling import random_hmm, sample
from modewatch.offline_training.modes.selection import learn_modes
from modewatch.offline_training.modes.sequences import Sequences

LEVELS, MODES, LENGTH = (2, 3) + (0,) * 18, 6, 1000


def drawn(hmm, rows, missing, random):
    values = np.empty((rows // LENGTH * LENGTH, len(LEVELS)))
    for first in range(0, len(values), 100 * LENGTH):
        part = values[first : first + 100 * LENGTH]
        part[:] = sample(hmm, len(part) // LENGTH, LENGTH, random).values
        part[random.random(part.shape) < missing] = np.nan
    return Sequences(values, np.arange(0, len(values) + 1, LENGTH), np.arange(len(values) // LENGTH), LEVELS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000, 20_000, 1_000_000, 10_000_000])
    parser.add_argument("--missing", type=float, default=0.002, help="the share of readings that are missing")
    options = parser.parse_args()
    random = np.random.default_rng(0)
    hmm = random_hmm(LEVELS, MODES, random)
    hmm = hmm.model_copy(update={"transition": 0.95 * np.eye(MODES) + 0.05 * hmm.transition})
    learn_modes(drawn(hmm, LENGTH, 0.01, random), modes=2)
    print("| rows | modes found | converged | CPU s | wall s | most memory beyond the data, MB |")
    print("|--:|--:|---|--:|--:|--:|")
    for rows in options.rows:
        sequences = drawn(hmm, rows, options.missing, random)
        cpu, wall = time.process_time(), time.perf_counter()
        learned = learn_modes(sequences)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        # Tracing slows the run, so it gets one of its own.
        tracemalloc.start()
        learn_modes(sequences)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        outcome = f"{learned.hmm.modes} | {'yes' if learned.converged else 'no'}"
        print(f"| {rows:,} | {outcome} | {cpu:.1f} | {wall:.1f} | {peak / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
