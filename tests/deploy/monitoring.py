"""Real Prometheus and Alertmanager on loopback, with the shipped configuration and a webhook."""

import json
import shutil
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
import yaml

from tests.broker import free_ports
from tests.serving import until

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def program(name):
    return shutil.which(name) or pytest.fail(
        f"{name} is not on PATH. `make deploy-tools` installs it on Debian."
    )


def run(name, *arguments, text=None):
    done = subprocess.run([program(name), *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def answers(url):
    try:
        with urlopen(url, timeout=60):
            return True
    except OSError:
        return False


class Monitoring(NamedTuple):
    url: str
    manager_url: str
    received: list
    """(receiver, alert) for each alert that reached the webhook, firing or resolved."""

    def ask(self, path, **parameters):
        with urlopen(f"{self.url}/api/v1/{path}?{urlencode(parameters)}") as answer:
            return json.load(answer)["data"]

    def query(self, expression):
        return self.ask("query", query=expression)["result"]

    def unmuted(self, alerts):
        """Give Alertmanager alerts with these labels, for one machine. Returns those that it would send."""
        url, body = f"{self.manager_url}/api/v2/alerts", json.dumps([{"labels": each} for each in alerts])
        urlopen(Request(url, body.encode(), {"Content-Type": "application/json"})).close()
        query = urlencode({"inhibited": "false", "filter": f'machine="{alerts[0]["machine"]}"'})
        with urlopen(f"{url}?{query}") as answer:
            return [alert["labels"] for alert in json.load(answer)]


@contextmanager
def _webhook(received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.extend((message["receiver"], alert) for alert in message["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def _daemon(name, config, port, folder, *options):
    path = folder / f"{name}.yml"
    path.write_text(yaml.safe_dump(config))
    command = [program(name), f"--config.file={path}", f"--web.listen-address=127.0.0.1:{port}", *options]
    with (folder / f"{name}.log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            until(lambda: answers(f"http://127.0.0.1:{port}/-/ready"))
            yield
        finally:
            process.kill()


@contextmanager
def monitoring(folder, jobs):
    """Scrape {job name: "host:port"}. Only addresses and waiting times differ from the shipped files."""
    received = []
    prometheus_port, manager_port = free_ports(2)
    manager, prometheus = (
        yaml.safe_load((DEPLOY / "prometheus" / f"{name}.yml").read_text())
        for name in ("alertmanager", "prometheus")
    )
    with ExitStack() as stack:
        url = stack.enter_context(_webhook(received))
        manager["route"] |= {"group_wait": "0s", "group_interval": "1s"}
        for receiver in manager["receivers"]:
            receiver["webhook_configs"] = [{"url": url}]
        options = (f"--storage.path={folder / 'alerts'}", "--cluster.listen-address=")
        stack.enter_context(_daemon("prometheus-alertmanager", manager, manager_port, folder, *options))

        prometheus["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        prometheus["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in prometheus["rule_files"]]
        prometheus["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [
            f"127.0.0.1:{manager_port}"
        ]
        prometheus["scrape_configs"] = [
            {"job_name": job, "static_configs": [{"targets": [target]}]} for job, target in jobs.items()
        ]
        storage = f"--storage.tsdb.path={folder / 'series'}"
        stack.enter_context(_daemon("prometheus", prometheus, prometheus_port, folder, storage))
        yield Monitoring(f"http://127.0.0.1:{prometheus_port}", f"http://127.0.0.1:{manager_port}", received)
