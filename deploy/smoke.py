"""Check a running Compose stack from the outside, Grafana included. `make smoke` starts the stack first."""

import base64
import json
import os
import sys
import time
from urllib.request import Request, urlopen

from deploy.grafana.queries import queries

PATIENCE_SECONDS = 600


def get(url, body=None, **headers):
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(url, data, {"Content-Type": "application/json", **headers}), timeout=10) as answer:
        return json.load(answer)


def grafana(path, body=None):
    login = base64.b64encode(f"admin:{os.environ['GRAFANA_PASSWORD']}".encode()).decode()
    return get(f"http://127.0.0.1:3000/api/{path}", body, Authorization=f"Basic {login}")


def machines():
    return get("http://127.0.0.1:8000/api/machines")["machines"]


def rules_are_healthy():
    groups = get("http://127.0.0.1:9090/api/v1/rules")["data"]["groups"]
    return {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def change_is_announced():
    alerts = get("http://127.0.0.1:9093/api/v2/alerts")
    return any(alert["labels"]["alertname"] == "ModewatchModeChanged" for alert in alerts)


def panels_have_data(name):
    board = grafana(f"dashboards/uid/modewatch-{name}")["dashboard"]
    asked = queries(board["panels"], job="modewatch", machine=machines()[0]["machine"])
    # A machine shows these only while it has a reason.
    for expression in (query for _, query in asked if "modewatch_evidence_" not in query):
        query = {"refId": "A", "datasource": {"uid": "prometheus"}, "expr": expression, "instant": True}
        frames = grafana("ds/query", {"from": "now-5m", "to": "now", "queries": [query]})["results"]["A"][
            "frames"
        ]
        if not any(frame["data"]["values"] for frame in frames):
            raise ValueError(f"no data for {expression}")
    return asked


def wait_for(claim, check, *arguments):
    deadline, problem = time.monotonic() + PATIENCE_SECONDS, "not yet"
    while time.monotonic() < deadline:
        try:
            if check(*arguments):
                print(f"ok: {claim}")
                return
        except (OSError, ValueError, KeyError) as error:
            problem = error
        time.sleep(3)
    sys.exit(f"failed: {claim} ({problem})")


if __name__ == "__main__":
    wait_for("the printers' events reach the service through Kafka", machines)
    wait_for("Prometheus evaluates every rule", rules_are_healthy)
    wait_for("a mode change reaches Alertmanager", change_is_announced)
    for dashboard in ("fleet", "machine", "service"):
        wait_for(
            f"Grafana has the {dashboard} dashboard, with data in every panel", panels_have_data, dashboard
        )
