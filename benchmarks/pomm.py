"""How close POMMStruct comes to the true passage laws of a POMM whose passage times have two humps."""

import argparse
import time
from itertools import product

import numpy as np

from modewatch.models.pomm.model import Pomm
from modewatch.models.pomm.passages import jensen_shannon
from modewatch.offline_training.pomm.induction import markov_chain, pomm_struct

LAW_LENGTH = 200


def two_humped():
    """From letter 0 to letter 1 through letter 2, by a route of 2 states or of 7. Each may repeat."""
    transition = np.zeros((11, 11))
    transition[0, [2, 4]] = 0.5
    transition[1, [0, 1]] = 0.7, 0.3
    for route in ([2, 3], [4, 5, 6, 7, 8, 9, 10]):
        transition[route, route] = 0.25
        transition[route, [*route[1:], 1]] = 0.75
    return Pomm(letters=(0, 1) + (2,) * 9, start=np.eye(11)[0], transition=transition)


def divergence(model, truth):
    """The mean over all pairs of letters, with each model entering a block by its own long-run shares."""
    laws = [[m.passage_law(a, b, LAW_LENGTH) for m in (model, truth)] for a, b in product(range(3), repeat=2)]
    return np.mean([jensen_shannon(*pair) for pair in laws])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    truth = two_humped()
    print("| seed | states | first-order chain (bits) | POMMStruct (bits) | ratio | CPU s |")
    print("|---|---|---|---|---|---|")
    for seed in range(parser.parse_args().seeds):
        sequences = list(truth.sample(1000, 100, seed))
        began = time.process_time()
        learned = pomm_struct(sequences, seed=seed).models[-1]
        took = time.process_time() - began
        chain, ours = divergence(markov_chain(sequences), truth), divergence(learned, truth)
        figures = f"{chain:.4f} | {ours:.5f} | {ours / chain:.3f} | {took:.1f}"
        print(f"| {seed} | {len(learned.letters)} | {figures} |")


if __name__ == "__main__":
    main()
