"""A dashboard's PromQL as Grafana would send it, for the checks that run it."""

import json
from string import Template


def expand(expression, *, job, machine):
    values = {"job": job, "machine": json.dumps(machine)[1:-1], "__rate_interval": "1m", "__interval": "2s"}
    return Template(expression).substitute(values)


def queries(panels, **variables):
    """Each query of the panels, as (title, PromQL)."""
    return [
        (panel["title"], expand(target["expr"], **variables))
        for panel in panels
        for target in panel["targets"]
    ]
