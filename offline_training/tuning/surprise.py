"""How unlikely a step's readings must be to count as a surprise."""

import numpy as np

from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.inference import forward
from modewatch.models.hmm.lags import with_lags
from modewatch.models.hmm.model import Hmm
from modewatch.models.records import Floats, Ints
from modewatch.models.stages.surprise import Surprise

_MOST_ROWS = 8000
_USUAL = 0.99


def fit_surprise(hmm: Hmm, encoded: Floats, offsets: Ints, seed: int) -> Surprise:
    """Regress each step's cost on which sensors it has, with some hidden so that any pattern is covered."""
    random = np.random.default_rng(seed)
    rows = np.sort(random.permutation(np.flatnonzero(~np.isnan(encoded).all(axis=1)))[:_MOST_ROWS])
    emissions, encoded = Emissions(hmm), with_lags(hmm.lags, encoded, offsets)
    prior = np.roll(
        forward(hmm.start, hmm.transition, emissions.log_likelihoods(encoded), offsets).belief, 1, 0
    )
    prior = np.where(np.isin(rows, offsets)[:, None], prior.mean(axis=0), prior[rows] @ hmm.transition)
    some = np.arange(0, len(rows), 8)
    hidden = np.where(
        random.random((len(some), encoded.shape[1])) < random.random((len(some), 1)), np.nan, 0.0
    )
    values = np.vstack([encoded[rows], encoded[rows[some]] + hidden])
    joint = np.log(np.vstack([prior, prior[some]]) + 1e-300) + emissions.log_likelihoods(values)
    cost = -np.logaddexp.reduce(joint, axis=1)
    present = (~np.isnan(values + values.take(hmm.row_variables, axis=1))).astype(np.float64)
    costs = np.linalg.lstsq(present, cost)[0]
    excess = (cost - present @ costs)[: len(rows)]
    return Surprise(costs=costs, allowance=float(np.quantile(excess, _USUAL)) + 1e-6)
