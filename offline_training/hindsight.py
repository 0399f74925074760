"""Looking back over a history: each step's mode, given what came after it too."""

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.inference import smooth, viterbi
from modewatch.models.hmm.lags import with_lags
from modewatch.models.model_file import Model
from modewatch.models.sensors import Encoder
from modewatch.offline_training.histories.admission import AdmittedLog
from modewatch.offline_training.histories.sequences import make_sequences
from modewatch.offline_training.logs.writing import Labels, TableColumn, Times


def look_back(model: Model, admitted: AdmittedLog) -> dict[str, TableColumn]:
    """The most probable path of modes between maintenance, with each step's smoothed probability of it."""
    log = admitted.log
    if not admitted.has_reading.any():
        raise InputError("the log holds no readings to look back over. Give the log of readings.")
    unknown_births = np.full(len(log.machines), np.nan)
    sequences = make_sequences(model.layout, model.clock, log.events, unknown_births)
    encoded, offsets = Encoder(model.sensors).encode(sequences.readings), sequences.bounds.offsets
    emissions = Emissions(model.hmm).log_likelihoods(with_lags(model.hmm.lags, encoded, offsets))
    chain = (model.hmm.start, model.hmm.transition, emissions, offsets)
    rows = np.flatnonzero(sequences.read)
    path = viterbi(*chain).path[rows]
    return {
        "machine": Labels(sequences.machine[rows], log.machines),
        "time": Times(sequences.time[rows], log.layout),
        "mode": Labels(path, [mode.name for mode in model.modes]),
        "mode_probability": smooth(*chain).occupancy[rows, path],
    }
