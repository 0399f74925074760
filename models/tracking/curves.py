"""One target's survival curves, as the blend of its forecasters."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from modewatch.models.forecast import table
from modewatch.models.forecast.laws import Blend, Forecasts, Method, Target
from modewatch.models.forecast.limit_curves import LimitCurves
from modewatch.models.forecast.sharing import row_shares
from modewatch.models.model_file import Model
from modewatch.models.records import Floats
from modewatch.models.stages.outlook import Outlook
from modewatch.models.tracking.methods import METHODS

_BELOW_HALF = 0.49
_AGE_ALONE = Blend(shares={"age": 1.0})


class TargetCurves:
    """Given rising `times`, a curve has only those points, which is far cheaper."""

    def __init__(
        self, model: Model, forecasts: Forecasts, target: Target, times: Sequence[float] = ()
    ) -> None:
        self._ticks = table.make_grid(forecasts.end)
        self.grid = np.append(0.0, self._ticks + 1) if forecasts.between_readings else self._ticks
        whole = not forecasts.between_readings
        self._points = np.array([table.at(self.grid, time / forecasts.tick, whole) for time in times])
        self._steps = self.grid / forecasts.pace
        if len(times):
            self._steps = self._steps[: np.flatnonzero(self._points.any(axis=0))[-1] + 1]
        self._limits = LimitCurves(forecasts.limit_paths, model.limits)
        self._blends = [
            _BlendCurves(model, forecasts, target, blend, self._ticks, self._narrowed)
            for blend in (target.whole, target.partial, _AGE_ALONE)
        ]

    def survival(self, outlook: Outlook, age_alone: bool = False) -> Floats:
        """(M, G) P(T > t)."""
        if self._limits and not age_alone:
            return self._to_limits(outlook)
        survival = self._by_situation(outlook, age_alone)
        if not age_alone and len(rows := np.flatnonzero(outlook.doubt > 0)):
            trusting, doubt = survival[rows], outlook.doubt[rows, None]
            mixed = trusting + doubt * (self._by_situation(outlook.take(rows), True) - trusting)
            # Doubt widens a forecast, but never puts off its median or any earlier quantile.
            survival[rows] = np.minimum(mixed, np.maximum(trusting, _BELOW_HALF))
        return survival

    def _to_limits(self, outlook: Outlook) -> Floats:
        survival: Floats = self._limits.survivals(outlook.paths, self._steps).prod(axis=0)
        if len(self._points):
            survival = (survival[:, None, :] * self._points[:, : len(self._steps)]).sum(axis=2)
        return survival

    def _by_situation(self, outlook: Outlook, age_alone: bool) -> Floats:
        # Just after a renewal there is no reading to go by.
        situation = np.where((outlook.steps == 0) | age_alone, 2, outlook.partial)
        survival = np.zeros((len(situation), len(self._points) or len(self.grid)))
        for index, blend in enumerate(self._blends):
            rows = situation == index
            if rows.all():
                return blend.add(outlook, survival)
            if rows.any():
                survival[rows] = blend.add(outlook.take(rows), survival[rows])
        return survival

    def _narrowed(self, survival: Floats) -> Floats:
        """A passage table over the ticks, as one over this curve's points."""
        certain = np.ones((len(survival), len(self.grid) - len(self._ticks)))
        survival = np.hstack([certain, survival])
        if len(self._points):
            survival = (survival[:, None, :] * self._points).sum(axis=2)
        return np.ascontiguousarray(survival)


class _BlendCurves:
    def __init__(
        self,
        model: Model,
        forecasts: Forecasts,
        target: Target,
        blend: Blend,
        ticks: Floats,
        narrowed: Callable[[Floats], Floats],
    ) -> None:
        self._blend, self._ticks, self._narrowed = blend, ticks, narrowed
        self._methods = {name: METHODS[name](model, forecasts, target, blend) for name in blend.shares}

    def add(self, outlook: Outlook, survival: Floats) -> Floats:
        entries = {name: method.entry(outlook) for name, method in self._methods.items()}
        risks = np.zeros((len(entries), len(survival), 1))
        for risk, (name, entry) in zip(risks, entries.items(), strict=True):
            if self._blend.imminent and name != "age" and "age" in entries:
                table.mix(entry.weights, self._tables[name][1], np.ones(len(risk)), risk)
        shares = row_shares(self._blend.shares, risks[:, :, 0], [entry.claim for entry in entries.values()])
        for share, (name, entry) in zip(shares, entries.items(), strict=True):
            table.mix(entry.weights, self._tables[name][0], share, survival)
        return survival

    @cached_property
    def _tables(self) -> dict[Method, tuple[Floats, Floats]]:
        """Each forecaster's passage table, and its rows' risks of imminent maintenance."""
        imminent = table.at(self._ticks, self._blend.imminent or 0.0)
        tables = {name: method.table(self._ticks) for name, method in self._methods.items()}
        return {
            name: (self._narrowed(survival), 1 - (survival * imminent).sum(axis=1, keepdims=True))
            for name, survival in tables.items()
        }
