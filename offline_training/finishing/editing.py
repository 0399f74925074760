"""Changing what users may change in a model. None of it disturbs a running service's state."""

from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from modewatch.models.condition.limits import with_limited_columns, with_limits
from modewatch.models.errors import InputError
from modewatch.models.model_file import Model, first_problem
from modewatch.offline_training.logs.facts import with_facts
from modewatch.offline_training.logs.options import Source, several


def edited(
    model: Model,
    *,
    names: Mapping[str, str] | None = None,
    severities: Mapping[str, str] | None = None,
    warning: float | None = None,
    critical: float | None = None,
    limit: Sequence[str] = (),
    facts: Source = (),
) -> Model:
    """A copy with new names, severities, horizons, limits or facts. A mode goes by its name or number."""
    limits = with_limits(model.limits, [limit] if isinstance(limit, str) else limit, model.layout)
    modes = [dict(mode) for mode in model.modes]
    for field, changes in (("name", names), ("severity", severities)):
        for mode, value in (changes or {}).items():
            modes[model.find_mode(str(mode))][field] = value
    horizons = {"warning": warning or model.horizons.warning, "critical": critical or model.horizons.critical}
    fields = {name: getattr(model, name) for name in Model.model_fields}
    fields["layout"] = with_limited_columns(with_facts(model.layout, several(facts)), limits)
    if model.forecasts and (paths := model.forecasts.limit_paths):
        followed = {(path.sensor, path.operator) for path in paths}
        if not followed & {(limit.sensor, limit.operator) for limit in limits}:
            raise InputError(
                f"the model forecasts only the limit on {paths[0].sensor}, so that must stay. "
                "To do without it, train again."
            )
    try:
        return Model.model_validate({**fields, "modes": modes, "horizons": horizons, "limits": limits})
    except ValidationError as error:
        raise InputError(f"the model was left as it was: {first_problem(error)}.") from error
