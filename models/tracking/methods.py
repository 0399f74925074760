"""The forecasters. Each is a passage table, and entry weights that say which of its rows apply now."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from modewatch.models.chain import Chain
from modewatch.models.forecast.age import age_weights
from modewatch.models.forecast.laws import Blend, Forecasts, Method, Target
from modewatch.models.forecast.table import maintenance_table
from modewatch.models.model_file import Model
from modewatch.models.records import Floats
from modewatch.models.stages.outlook import Outlook


@dataclass(frozen=True)
class ForecastMethod(ABC):
    """One forecaster of one target. Its forecast is the product of `weights` and `table`."""

    model: Model
    forecasts: Forecasts
    target: Target

    @abstractmethod
    def table(self, ticks: Floats) -> Floats:
        """(P, G) P(T > t | row) at these ticks. It is computed once."""

    @abstractmethod
    def weights(self, outlook: Outlook, blend: Blend) -> Floats:
        """(M, P) each moment's weights over the table's rows. They sum to 1."""

    def _chain_table(self, chain: Chain, ticks: Floats) -> Floats:
        return maintenance_table(chain, self.target.ends, self.target.censors, ticks / self.forecasts.pace)


class AgeMethod(ForecastMethod):
    """A row for each age."""

    def table(self, ticks: Floats) -> Floats:
        return self.target.age.table(ticks)

    def weights(self, outlook: Outlook, blend: Blend) -> Floats:
        law, tick = self.target.age, self.forecasts.tick
        age = self.model.layout.rows.age(outlook.age(law.clock))
        return age_weights(law.ages, age / tick, outlook.watched / tick)


class ChainMethod(ForecastMethod):
    """A row for each mode."""

    def table(self, ticks: Floats) -> Floats:
        if self.target.next_interval is not None:
            return self.target.next_interval @ self.target.bank.table(ticks)
        return self._chain_table(self.model.chain, ticks)

    def weights(self, outlook: Outlook, blend: Blend) -> Floats:
        return outlook.belief


class PhasesMethod(ForecastMethod):
    """A row for each phase."""

    def table(self, ticks: Floats) -> Floats:
        assert self.forecasts.phases
        return self._chain_table(self.forecasts.phases, ticks)

    def weights(self, outlook: Outlook, blend: Blend) -> Floats:
        return outlook.phase_belief


class TrendMethod(ForecastMethod):
    """A row for each law of the bank."""

    def table(self, ticks: Floats) -> Floats:
        return self.target.bank.table(ticks)

    def weights(self, outlook: Outlook, blend: Blend) -> Floats:
        assert blend.trend
        return blend.trend.weights(outlook, self.target.age.clock, self.model.clock.step)


METHODS: Mapping[Method, type[ForecastMethod]] = {
    "age": AgeMethod,
    "chain": ChainMethod,
    "phases": PhasesMethod,
    "trend": TrendMethod,
}
