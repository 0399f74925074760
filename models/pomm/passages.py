"""First passage times seen in sequences, and how far two laws of them lie apart."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Flags, Floats, Ints


class LetterPassages(NamedTuple):
    steps: Ints
    """(N,) the steps that each passage took, or those seen before its sequence stopped."""
    ended: Flags
    """(N,) false for a censored passage, which took more than `steps`."""

    def law(self, length: int) -> Floats:
        """(length + 1,) Kaplan-Meier's P(T = 1), ..., P(T = length), P(T > length)."""
        steps = np.minimum(self.steps, length + 1)
        endings = np.bincount(steps[self.ended], minlength=length + 2)[1:-1]
        at_risk = np.bincount(steps, minlength=length + 2)[::-1].cumsum()[::-1][1:-1]
        survival = np.concatenate([[1.0], np.cumprod(1 - endings / np.maximum(at_risk, 1)), [0.0]])
        return -np.diff(survival)


def passages_to(arrivals: Flags) -> LetterPassages:
    """The passage from each position of one sequence to the next later position that is flagged."""
    positions = np.arange(len(arrivals))
    stops = np.append(np.flatnonzero(arrivals), len(arrivals) - 1)
    following = np.cumsum(arrivals)
    return LetterPassages(stops[following] - positions, following < len(stops) - 1)


def observe_passages(sequences: Iterable[Ints], source: int, target: int) -> LetterPassages:
    """The passage from every occurrence of the letter `source` to the next `target`."""
    steps, ended = [np.empty(0, np.int64)], [np.empty(0, np.bool_)]
    for sequence in sequences:
        passages = passages_to(sequence == target)
        starts = (sequence == source) & (passages.steps > 0)
        steps.append(passages.steps[starts])
        ended.append(passages.ended[starts])
    return LetterPassages(np.concatenate(steps), np.concatenate(ended))


def jensen_shannon(first: Floats, second: Floats) -> float:
    """H((first + second) / 2) - H(first) / 2 - H(second) / 2 in bits: 0 if equal, 1 if disjoint."""
    return max(_entropy((first + second) / 2) - (_entropy(first) + _entropy(second)) / 2, 0.0)


def _entropy(law: Floats) -> float:
    possible = law[law > 0]
    return float(-possible @ np.log2(possible))
