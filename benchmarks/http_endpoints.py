"""Time each HTTP endpoint of a running service, on simulated fleets of growing size."""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from urllib.parse import urlencode

from tests.service.web.plant import Client
from tests.serving import Served, modewatch

SIZES = (100, 1000, 10_000)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="of simulated printers (default: train one with 6 modes)")
    parser.add_argument("--machines", type=int, nargs="+", default=SIZES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        model = options.model or Path(folder, "model.json")
        if not options.model:
            modewatch("simulate", "--printers", 4, "--days", 15, "-o", Path(folder, "past.csv"))
            modewatch("train", Path(folder, "past.csv"), "--modes", 6, "-o", model)
        results = [time_endpoints(model, machines) for machines in options.machines]
    print("| endpoint |", " | ".join(f"{machines:,} machines" for machines in options.machines), "|")
    print("|---|" + "---:|" * len(results))
    for label in results[0]:
        cells = [
            f"{1000 * seconds:.1f} ms, {size / 1000:,.0f} kB" for seconds, size in (r[label] for r in results)
        ]
        path, *note = label.split(" ", 1)
        print(f"| `{path}`", *note, "|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
