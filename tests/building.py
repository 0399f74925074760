"""Models and events built by hand, small enough to work out on paper."""

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.forecast.age import AgeLaw
from modewatch.models.forecast.bank import Bank
from modewatch.models.forecast.laws import Blend, Forecasts, Target
from modewatch.models.hmm.model import Hmm, Lag, Network, Regression
from modewatch.models.model_file import Horizons, Kind, Mode, Model
from modewatch.models.schema.events import Events
from modewatch.models.schema.layout import Column, Layout
from modewatch.models.sensors import Sensor
from modewatch.models.stages.clock import Clock
from modewatch.models.stages.surprise import Surprise
from modewatch.models.tracking.tracker import Tracker

MEANS = np.array([[0.0, 0.0], [3.0, 0.5]])
TRANSITION = np.array([[0.9, 0.1], [0.05, 0.95]])
EXITS = np.array([[0.01], [0.2]])
RESET = np.array([[0.95, 0.05], [0.8, 0.2]])
MIDLIFE = np.array([0.6, 0.4])
NAN = np.nan


def two_modes(*, transition=TRANSITION, exits=EXITS, end=5000.0, reach=None, **clock):
    """Two unit Gaussian sensors, a and b, one kind of maintenance and the `chain` forecast."""
    nodes = [
        [Regression(parents=(), intercept=[m], weights=[[]], deviation=[1.0]) for m in row] for row in MEANS
    ]
    chain = Blend(shares={"chain": 1.0})
    target = Target(
        ends=(0,),
        reach=reach,
        age=AgeLaw(clock=(0,), ages=[0, 1], hazards=[0.1, 0.1]),
        bank=Bank(means=[0, 1], stages=[1, 1]),
        whole=chain,
        partial=chain,
    )
    return Model(
        modes=(Mode(name="sound"), Mode(name="worn", severity="critical")),
        horizons=Horizons(warning=10, critical=3),
        kinds=(Kind(name="repair"),),
        layout=Layout(columns=(Column(name="a"), Column(name="b")), kinds=("repair",)),
        clock=Clock(**{"step": 1.0, "longest_gap": 1e4, **clock}),
        sensors=(Sensor(name="a", channel=0), Sensor(name="b", channel=1)),
        hmm=Hmm(
            levels=(0, 0), start=MIDLIFE, transition=transition, networks=[Network(nodes=n) for n in nodes]
        ),
        chain=Chain(
            modes=(0, 1), start=[1, 0], midlife=MIDLIFE, transition=transition, exits=exits, resets=[RESET]
        ),
        surprise=Surprise(costs=[1.4, 1.4], allowance=4.0),
        forecasts=Forecasts(tick=1.0, end=end, headline=target),
    )


def events(*rows):
    """One machine's events from rows of time, a, b and, if there is one, a mark."""
    table = np.array([(*row, 0)[:4] for row in rows], np.float64).reshape(-1, 4)
    return Events(
        np.zeros(len(table), np.int64), table[:, 0].copy(), table[:, 1:3].copy(), table[:, 3].astype(np.int64)
    )


def mark(time):
    return (time, NAN, NAN, 1)


def followed(model, history, **options):
    """The outlook at each reading of a short log."""
    ((_, tracked),) = Tracker(model, **options).follow(history, outlook=True)
    return tracked.outlook


def after(*rows, model=None, lateness=0.0, now=0.0, **clock):
    """The verdicts on one machine's events, and its outlook once they have arrived."""
    tracker = Tracker(model or two_modes(**clock), lateness=lateness)
    states = tracker.blocks.blank(1)
    return tracker.receive(states, events(*rows), now).judged.verdict.tolist(), tracker.outlook(states)


def regression(intercept, deviation, weights=None):
    """`weights` maps each parent to its weight."""
    parents = sorted(weights or {})
    row = [weights[parent] for parent in parents]
    return Regression(parents=parents, intercept=[intercept], weights=[row], deviation=[deviation])


def lagged_modes(**options):
    """`two_modes` with lags 2 and 3. Sensor a has unit spread in both, and follows its past in the first."""
    past = [regression(0, 1), regression(0, 1, {2: 0.5})]
    smooth = [regression(0, 0.3, {2: 0.95}), regression(0, 0.9, {0: 0.3, 3: 0.4}), *past]
    rough = [regression(0, 1), regression(0, 1, {0: 0.5}), *past]
    model = two_modes(**options)
    hmm = {
        **dict(model.hmm),
        "networks": [Network(nodes=smooth), Network(nodes=rough)],
        "lags": [Lag(variable=variable, low=-10, high=10, leap=4) for variable in range(2)],
    }
    surprise = Surprise(costs=[1.4, 1.4, -0.6, 0], allowance=4.0)
    return Model(**{**dict(model), "hmm": Hmm(**hmm), "surprise": surprise})
