import numpy as np
import pytest

from modewatch.models.hmm.sampling import sample
from modewatch.models.schema.events import Events
from modewatch.offline_training import api
from modewatch.offline_training.tuning.gaps import wears_during_gaps
from tests.building import two_modes

MODEL = two_modes(exits=np.zeros((2, 1)))


def with_gaps(count, seed, *, paused):
    """One machine, read for 10 steps and then not for 30."""
    steps = np.arange(10 * (count + 1))
    time = steps + steps // 10 * 30
    values = sample(MODEL.hmm, 1, time[-1] + 1, np.random.default_rng(seed)).values[steps if paused else time]
    return Events(0 * steps, time.astype(float), values, 0 * steps)


@pytest.mark.parametrize("paused", [False, True])
def test_many_gaps_show_what_the_machine_does_in_them(paused):
    assert wears_during_gaps(MODEL, with_gaps(200, 0, paused=paused), np.arange(2)) != paused


def test_a_few_gaps_that_favour_switched_off_by_chance_are_not_believed():
    verdicts = [
        wears_during_gaps(MODEL, with_gaps(4, seed, paused=False), np.arange(2)) for seed in range(100)
    ]
    assert sum(verdicts) >= 95


def test_the_readmes_printers_wear_on():
    model = api.train(api.simulate(printers=4, days=10), modes=4, forecaster="age")
    assert model.clock.gaps_advance
