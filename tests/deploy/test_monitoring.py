"""Kafka, the service, Prometheus and Alertmanager together, with the shipped rules and dashboards."""

import json
import re
import time
from contextlib import ExitStack

import pytest

from deploy.grafana.queries import expand, queries
from tests.broker import shared_broker
from tests.deploy.monitoring import DEPLOY, monitoring
from tests.service.web import plant
from tests.service.web.plant import HOT, ODD_MACHINE, VARIANTS, model_file, story, write_log
from tests.serving import Served, Topics, until

pytestmark = pytest.mark.slow

BOARDS = {path.stem: json.loads(path.read_text()) for path in (DEPLOY / "grafana" / "dashboards").iterdir()}
FORECAST_PANELS = {
    *("Due: critical", "Due: warning", "Who needs maintenance next", "Machines due", "Left (median)"),
    *("Within warning horizon", "Within critical horizon", "Time to maintenance", "Risk by kind"),
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """The job modewatch-timestamps reads Kafka. The other two replay a log slowly."""
    folder = tmp_path_factory.mktemp("monitoring")
    topics = Topics(shared_broker(), partitions=2)

    def publish(rows):
        topics.send((row["machine"], row) for row in rows)

    with ExitStack() as running:
        services = {"timestamps": running.enter_context(topics.serve(model_file("timestamps")))}
        for variant in VARIANTS[1:]:
            log = write_log(folder / f"{variant}.csv", plant.history(variant, [ODD_MACHINE], 10_000, seed=3))
            services[variant] = running.enter_context(
                Served(model_file(variant), "--replay", log, "--rate", 20)
            )
        jobs = {
            f"modewatch-{name}": service.url.removeprefix("http://") for name, service in services.items()
        }
        prometheus = running.enter_context(monitoring(folder, jobs))
        services["timestamps"].ready()
        publish(story("timestamps", ODD_MACHINE, cool=8) + story("timestamps", "steady", cool=8))
        until(lambda: len(prometheus.query("count_over_time(modewatch_off[1m]) > 2")) == 4)
        before = list(prometheus.received)

        # It runs hot, is mended and runs cool again, all within one scrape.
        spell = story("timestamps", ODD_MACHINE, cool=0, hot=6, start=8)
        spell[-1]["maintenance"] = "oil"
        publish(spell + story("timestamps", ODD_MACHINE, cool=8, start=14))
        yield prometheus, before


def alerts(received, variant):
    found = [
        (to, alert["labels"]) for to, alert in received if alert["labels"]["job"] == f"modewatch-{variant}"
    ]
    return {(to, labels["alertname"], labels["machine"], labels.get("mode")) for to, labels in found}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_mode_change_reaches_the_webhook_and_only_the_bad_mode_pages(stack, variant):
    prometheus, before = stack
    until(lambda: len(alerts(prometheus.received, variant)) >= 2)
    assert alerts(before, "timestamps") == set()
    assert alerts(prometheus.received, variant) == {
        ("nobody", "ModewatchModeChanged", ODD_MACHINE, None),
        ("page", "ModewatchBadModeEntered", ODD_MACHINE, HOT),
    }


def test_every_rule_evaluates_and_each_recording_rule_finds_its_series(stack):
    prometheus, _ = stack
    rules = prometheus.ask("rules")["groups"][0]["rules"]
    assert {rule["health"] for rule in rules} == {"ok"}
    recorded = {rule["name"] for rule in rules if rule["type"] == "recording"} - {
        "job:modewatch_unsettled:info"
    }
    until(lambda: all(prometheus.query(name) for name in recorded))
    for rule in rules:
        for name in set(re.findall(r"(?<![\w:])modewatch_\w+", rule["query"])):
            assert prometheus.query(name), name


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("board", sorted(BOARDS))
def test_every_dashboard_query_returns_data(stack, board, variant):
    prometheus, _ = stack
    asked = queries(BOARDS[board]["panels"], job=f"modewatch-{variant}", machine=ODD_MACHINE)
    titles = {title for title, _ in asked}
    expected = titles & FORECAST_PANELS if variant == "modes-only" else set()

    def has_data(expression):
        return any(row["value"][1] != "NaN" for row in prometheus.query(expression))

    until(lambda: all(has_data(query) for title, query in asked if title not in expected), seconds=30)
    assert {title for title, query in asked if not has_data(query)} == expected


@pytest.mark.parametrize("variant", VARIANTS)
def test_dashboard_variables_and_maintenance_marks_find_their_values(stack, variant):
    prometheus, _ = stack
    variables = {"job": f"modewatch-{variant}", "machine": ODD_MACHINE}
    for variable in BOARDS["machine"]["templating"]["list"][1:]:
        selector, name = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        offered = prometheus.ask(f"label/{name}/values", **{"match[]": expand(selector, **variables)})
        assert variables[variable["name"]] in offered

    (annotation,) = BOARDS["machine"]["annotations"]["list"]

    def marks():
        now = int(time.time())
        query = expand(annotation["expr"], **variables)
        return prometheus.ask("query_range", query=query, start=now - 600, end=now, step="2s")["result"]

    # A model of modes only knows no maintenance.
    found = marks() if variant == "modes-only" else until(marks)
    assert bool(found) == (variant != "modes-only")
    if variant == "timestamps":
        assert [(row["metric"], len(row["values"])) for row in found] == [({"kind": "oil"}, 1)]
