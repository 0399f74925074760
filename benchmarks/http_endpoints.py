"""Time each HTTP endpoint of a running service on a simulated fleet."""

import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

from tests.service.web.plant import Client
from tests.serving import Served, modewatch

REPEATS = 7


def time_endpoints(model, machines):
    """{endpoint: (median seconds, bytes)} over loopback, for a model of simulated printers."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "fleet.csv")
        modewatch("simulate", "--printers", machines, "--rows", 12, "--seed", 7, "-o", log)
        with Served(model, "--replay", log) as served:
            service = Client(served.ready().url)
            name = service.json("/api/machines?limit=1")["machines"][0]["machine"]
            paths = {path: path for path in ("/healthz", "/readyz", "/", "/metrics", "/api/machines")}
            paths |= {
                "/api/machines?limit=20 (the live page)": "/api/machines?limit=20",
                "/api/machines?limit=20&search=7": "/api/machines?limit=20&search=7",
                "/api/machine?name=...": f"/api/machine?{urlencode({'name': name})}",
            }
            return {label: _timed(service, path) for label, path in paths.items()}


def _timed(service, path):
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        body = service.get(path)
        times.append(time.perf_counter() - began)
    return statistics.median(times), len(body)
