"""Making a model that can follow machines, from its fitted modes."""

from modewatch.models.chain import Chain
from modewatch.models.hmm.model import Hmm
from modewatch.models.model_file import Horizons, Mode, Model
from modewatch.offline_training.preparation.preparing import TrainingData
from modewatch.offline_training.tuning.gaps import wears_during_gaps
from modewatch.offline_training.tuning.surprise import fit_surprise


def tune_tracker(data: TrainingData, hmm: Hmm, chain: Chain, seed: int) -> Model:
    """The model has no names, forecasts or summary yet."""
    model = Model(
        modes=tuple(Mode(name=str(index)) for index in range(hmm.modes)),
        horizons=Horizons(warning=10 * data.clock.step, critical=3 * data.clock.step),
        kinds=data.plan.kinds,
        layout=data.layout,
        clock=data.clock,
        sensors=data.sensors,
        hmm=hmm,
        chain=chain,
        surprise=fit_surprise(hmm, data.encoded, data.sequences.bounds.offsets, seed),
    )
    gaps_advance = wears_during_gaps(model, data.sequences.events, data.columns)
    return model.model_copy(update={"clock": data.clock.model_copy(update={"gaps_advance": gaps_advance})})
