"""The phases' forecasts against the plain chain's, on simulated lives of very different lengths."""

import time

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.hmm.inference import forward
from modewatch.offline_training.histories.sequences import ModeSequences, SequenceBounds
from modewatch.offline_training.pomm.phases import fit_phases
from modewatch.offline_training.pomm.phit import normalised

CASES = ((130, 15, 0.3), (18, 110, 0.2), (200, 500, 0.2), (40, 20_000, 0.1), (40, 50_000, 0.5))


def wearing_lives(count, mean, restlessness, seed):
    """Gamma lives. Modes 0 and 1 alternate until about 70% of a life is used, then 2 and 3 do."""
    random, lives = np.random.default_rng(seed), []
    for length in np.ceil(random.gamma(12, mean / 12, count)).astype(int):
        worn = np.arange(length) > length * random.beta(8, 3)
        lives.append(2 * worn + np.cumsum(random.random(length) < restlessness) % 2)
    return lives


def run_to_failure(lives):
    ones = np.ones(len(lives), np.int64)
    return ModeSequences(
        np.concatenate(lives), SequenceBounds(np.cumsum([0, *map(len, lives)]), 0 * ones, ones > 0, ones)
    )


def plain_chain(sequences, modes, kinds=1):
    """The first-order chain, by counting."""
    lasts = sequences.bounds.offsets[1:] - 1
    inner = np.delete(np.arange(len(sequences.modes)), lasts)
    moves, exits = np.full((modes, modes), 0.01), np.full((modes, kinds), 0.01)
    np.add.at(moves, (sequences.modes[inner], sequences.modes[inner + 1]), 1)
    np.add.at(exits, sequences.modes[lasts], sequences.bounds.closed_by[:, None] >> np.arange(kinds) & 1)
    steps = moves.sum(axis=1) + exits.sum(axis=1)
    start = normalised(
        np.bincount(sequences.modes[sequences.bounds.offsets[:-1]], minlength=modes)[None] + 0.01
    )[0]
    return Chain(
        modes=tuple(range(modes)),
        start=start,
        midlife=steps / steps.sum(),
        transition=normalised(moves),
        exits=exits / steps[:, None],
        resets=np.tile(start, (kinds, modes, 1)),
    )


def crps(chain, lives):
    """The mean continuous ranked probability score of the forecasts along these lives, in steps."""
    stride = max(int(np.mean([len(life) for life in lives])) // 100, 1)
    leap = np.linalg.matrix_power((1 - chain.hazard)[:, None] * chain.transition, stride)
    table = [np.ones(len(leap))]
    for _ in range(600):
        table.append(leap @ table[-1])
    scores = []
    for life in lives:
        evidence = np.where(life[:, None] == chain.modes, 0.0, -100.0) + np.log1p(-chain.hazard)
        survived = forward(chain.start, chain.transition, evidence, np.array([0, len(life)])).belief[::stride]
        survival = normalised(survived / (1 - chain.hazard)) @ np.array(table).T
        outlasts = np.arange(len(life), 0, -stride)[:, None] > stride * np.arange(len(table))
        scores.append(stride * ((survival - outlasts) ** 2).sum(axis=1))
    return np.concatenate(scores).mean()


def main():
    print("| lives | mean life (steps) | states | chain CRPS | phases CRPS | fit (CPU s) |")
    print("|---|---|---|---|---|---|")
    for number, (count, life, restlessness) in enumerate((CASES[0], *CASES)):
        sequences = run_to_failure(wearing_lives(count, life, restlessness, seed=0))
        chain, began = plain_chain(sequences, 4), time.process_time()
        phases, fitted = fit_phases(chain, sequences, seed=0), time.process_time()
        times = f"{fitted - began:.2f}"
        unseen = wearing_lives(60, life, restlessness, seed=1)
        # The first fit also loads the kernels.
        if number:
            scores = f"{crps(chain, unseen):,.1f} | {crps(phases, unseen):,.1f}"
            print(f"| {count} | {life:,} | {len(phases.modes)} | {scores} | {times} |")


if __name__ == "__main__":
    main()
