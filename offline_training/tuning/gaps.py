"""Whether machines wear on during the gaps in a log, or are switched off."""

import numpy as np
from scipy.special import stdtrit

from modewatch.models.model_file import Model
from modewatch.models.records import Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.tracking.tracker import Tracker

_MOST_EVENTS = 200_000
_SHORTEST_GAP = 1.75
"""In steps."""
_SIGNIFICANCE = 0.01


def wears_during_gaps(model: Model, events: Events, columns: Ints) -> bool:
    """True unless "switched off" predicts the readings after gaps significantly better.

    This is a one-sided paired t test with one difference in log-likelihood for each gap. It is summed over
    the readings up to the next gap, since those share one error in the belief.
    """
    events = events.take(slice(_MOST_EVENTS))
    same_machine = np.diff(events.machine, prepend=-1) == 0
    after_gap = same_machine & (np.diff(events.time, prepend=0.0) > _SHORTEST_GAP * model.clock.step)
    if after_gap.sum() < 2:
        return True

    def log_likelihoods(gaps_advance: bool) -> Floats:
        clock = model.clock.model_copy(update={"gaps_advance": gaps_advance})
        batches = Tracker(model.model_copy(update={"clock": clock})).follow(events, columns)
        return np.concatenate([tracked.log_likelihood for _, tracked in batches])

    starts = np.flatnonzero(after_gap | ~same_machine)
    gains = np.add.reduceat(log_likelihoods(False) - log_likelihoods(True), starts)[after_gap[starts]]
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    consistent = gains.mean() > stdtrit(len(gains) - 1, 1 - _SIGNIFICANCE) * error
    # A few gaps in which the mode happened not to change give gains that are small but alike, which passes
    # the t test. So the likelihood ratio itself must be as unlikely to arise by chance.
    return not (consistent and gains.sum() > -np.log(_SIGNIFICANCE))
