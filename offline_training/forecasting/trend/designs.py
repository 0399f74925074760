"""The search over what the `trend` network sees and how firmly it is held back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Floats
from modewatch.models.tracking.means import BASELINE, LATEST, LIFE, LONG, MEDIUM, SHORT
from modewatch.offline_training.forecasting.trend.inputs import Design, Inputs
from modewatch.offline_training.forecasting.trend.network import Schedule
from modewatch.offline_training.forecasting.validation.trials import HeldOut, Trial

_ALL = (LATEST, SHORT, MEDIUM, LONG, LIFE, BASELINE)


class Attempt(NamedTuple):
    design: Design
    inputs: Inputs
    held_out: HeldOut
    confidence: float
    likelihood: Floats

    @property
    def score(self) -> float:
        return float(np.log(self.likelihood).mean())


def attempt(trial: Trial, prepare: Callable[[Design], Inputs], design: Design, seed: int) -> Attempt:
    inputs = prepare(design)
    held_out, confidence = trial.try_trend(inputs, seed)
    return Attempt(design, inputs, held_out, confidence, trial.likelihood(held_out))


def first_design(rows: int) -> Design:
    return Design(
        _ALL, 0, Schedule(width=16, updates=int(np.clip(rows // 5, 400, 2500)), decay=0.01, noise=0.1)
    )


def times_only(rows: int) -> Design:
    return first_design(rows)._replace(means=())


def search(
    trial: Trial, prepare: Callable[[Design], Inputs], designs: Sequence[Design], seed: int
) -> Attempt:
    return max((attempt(trial, prepare, design, seed) for design in designs), key=lambda tried: tried.score)


def alternatives(design: Design) -> list[Design]:
    firm = design._replace(schedule=design.schedule._replace(decay=0.05))
    return [design, firm, design._replace(components=3)]
