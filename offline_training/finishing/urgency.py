"""What counts as urgent: the alerts' default horizons, and each mode's severity."""

import numpy as np

from modewatch.models.condition.judging import DUE_RISK
from modewatch.models.model_file import Horizons, Severity
from modewatch.models.records import Flags
from modewatch.models.schema.durations import rounded
from modewatch.models.schema.layout import Layout
from modewatch.offline_training.forecasting.data import ForecastData
from modewatch.offline_training.forecasting.validation.scores import kaplan_meier

_WARNING_SHARE, _CRITICAL_SHARE = 0.15, 0.05
"""The default horizons, as shares of a typical life."""
_OFTEN, _NEARLY_CERTAIN = 1 / 3, 0.75


def horizons(life: float, tick: float, layout: Layout) -> Horizons:
    warning, critical = (
        rounded(max(share * life, least * tick), layout)
        for share, least in ((_WARNING_SHARE, 2), (_CRITICAL_SHARE, 1))
    )
    return Horizons(warning=warning, critical=critical)


def severities(data: ForecastData, horizons: Horizons, worn_modes: Flags | None) -> list[Severity]:
    """A mode is bad only when it is a state of wear, or makes maintenance more likely than not."""
    passages, grades = data.passages(data.log.sequences.row, data.headline), list[Severity]()
    for mode in range(data.model.hmm.modes):
        own = passages.take(data.mode_sequences.modes == mode)
        soon, very_soon = 1 - kaplan_meier(*own, np.array([horizons.warning, horizons.critical]))
        worn = soon >= DUE_RISK if worn_modes is None else worn_modes[mode] and soon >= _OFTEN
        grades.append("ok" if not worn else "critical" if very_soon >= _NEARLY_CERTAIN else "warning")
    # Wear ends in maintenance. A mode that more often ends by itself is a job that worn machines do.
    chain, fine = data.model.chain, np.array(grades) == "ok"
    passing = chain.transition @ fine > chain.hazard
    return ["ok" if passes else grade for grade, passes in zip(grades, passing, strict=True)]
