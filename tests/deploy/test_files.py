"""The deployment files, checked by the tools that read them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from deploy.grafana.generate import FOLDER, dashboards
from modewatch.service.settings import ServeSettings
from modewatch.service.web.urgency import DUE_RISK
from tests.deploy.monitoring import DEPLOY, run

HERE = Path(__file__).parent
RULES = yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())["groups"][0]["rules"]
ALERTS = [rule for rule in RULES if "alert" in rule]
MANIFESTS = {path.stem: yaml.safe_load(path.read_text()) for path in (DEPLOY / "kubernetes").glob("*.yaml")}


def test_prometheus_accepts_its_configuration_and_the_rules():
    assert f"{len(RULES)} rules found" in run(
        "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml"
    )
    run("promtool", "check", "rules", "--lint-fatal", DEPLOY / "prometheus/rules.yml")


@pytest.mark.parametrize("cases", ["alerts.yml", "handover.yml"])
def test_rules_pass_their_cases(cases):
    assert "SUCCESS" in run("promtool", "test", "rules", HERE / cases)


def test_every_alert_has_a_firing_and_a_quiet_case():
    tests = yaml.safe_load((HERE / "alerts.yml").read_text())["tests"]
    cases = {(case["alertname"], bool(case["exp_alerts"])) for t in tests for case in t["alert_rule_test"]}
    assert cases == {(rule["alert"], firing) for rule in ALERTS for firing in (True, False)}


def test_every_alert_links_to_its_own_runbook_entry():
    headings = re.findall(
        r"^## (Modewatch\w+)$", (DEPLOY.parent / "docs/runbook.md").read_text(), re.MULTILINE
    )
    assert set(headings) == {rule["alert"] for rule in ALERTS}
    for rule in ALERTS:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


def test_rules_and_live_page_agree_on_when_maintenance_is_due():
    assert {"record": "modewatch:due_risk:threshold", "expr": f"vector({DUE_RISK})"} in RULES


@pytest.mark.parametrize(
    ("severity", "receiver"), [("critical", "page"), ("warning", "ticket"), ("info", "nobody")]
)
def test_alertmanager_routes_by_severity(severity, receiver):
    config = f"--config.file={DEPLOY / 'prometheus/alertmanager.yml'}"
    assert run("amtool", "config", "routes", "test", config, f"severity={severity}").strip() == receiver


# The classic schema is the one that Grafana provisions from files.
@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_dashboard_files_are_what_the_generator_writes():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == dict(dashboards()), "make dashboards"


@pytest.fixture
def copy(tmp_path):
    """The deploy folder without anyone's local settings."""
    folder = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env", "data"))
    (folder / "edge" / "modewatch.env").write_text("MODEWATCH_BOOTSTRAP_SERVERS=broker:9092\n")
    return folder


@pytest.mark.parametrize("name", ["compose.yaml", "edge/compose.yaml"])
def test_compose_file_is_valid_confined_and_on_loopback(copy, name, monkeypatch):
    monkeypatch.setenv("GRAFANA_PASSWORD", "for this test")
    resolved = yaml.safe_load(run("docker-compose", "--file", copy / name, "config"))["services"]
    assert resolved["modewatch"]["read_only"]
    written = yaml.safe_load((copy / name).read_text())["services"]
    ports = [port for service in written.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    mounts = [mount for service in written.values() for mount in service["volumes"]]
    missing = [
        m
        for m in mounts
        if m.startswith("./") and not (copy / name).parent.joinpath(m.split(":")[0]).exists()
    ]
    assert missing == (["./data:/data:ro"] if name.startswith("edge") else [])


def test_stack_refuses_to_start_without_a_grafana_password(copy):
    environment = {name: value for name, value in os.environ.items() if name != "GRAFANA_PASSWORD"}
    command = ["docker-compose", "--file", copy / "compose.yaml", "config"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    assert "GRAFANA_PASSWORD" in done.stderr


@pytest.mark.parametrize("name", sorted(MANIFESTS))
def test_manifest_fits_the_kubernetes_schema_which_refuses_unknown_fields(name):
    kubernetes_validate.validate(MANIFESTS[name], "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(MANIFESTS[name] | {"unknown": 1}, "1.34", strict=True)


def test_deployments_set_only_variables_that_the_service_reads():
    files = [DEPLOY.parent / "Dockerfile", DEPLOY.parent / "docs/deploy.md", *DEPLOY.rglob("*.yaml")]
    named = {name.lower() for path in files for name in re.findall(r"MODEWATCH_([A-Z_]+)", path.read_text())}
    assert "bootstrap_servers" in named
    assert named <= set(ServeSettings.model_fields)
