"""A tiny plant whose machines run hot before they need maintenance, and real services that follow it."""

import csv
import functools
import json
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from modewatch.models.model_file import Horizons, Mode, load_model, save_model
from modewatch.service.fleet.engine import Engine
from modewatch.service.fleet.served_model import ServedModel
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.routing import Router
from modewatch.service.monitor import Monitor
from modewatch.service.web.server import start_http
from tests.serving import modewatch

VARIANTS = ("timestamps", "cycles", "modes-only")
NO_CONDITION = "no-condition"
"""A further variant: the first, as a model from 0.1.0."""
# Names that would break a label, a query or a page if they were ever taken for anything but text.
HEAT = "<b>heat</b>"
COOL, HOT = "cool", 'hot "<i>x</i>" \\ {{.}}'
KINDS = ("oil", "<u>belt</u>")
ODD_MACHINE = '<img src=x onerror=alert(1)> "a\\b" é&#?%'
START, STEP = 1_750_000_000, 600

_FOLDER = tempfile.TemporaryDirectory(prefix="modewatch-plant-")


def reading(variant, machine, step, hot, noise=(0.0, 0.0)):
    moment = step if variant == "cycles" else datetime.fromtimestamp(START + STEP * step, UTC).isoformat()
    return {
        "machine": machine,
        "time": moment,
        HEAT: 50 + 6 * hot + noise[0],
        "flow": 20 - 3 * hot + noise[1],
    }


def story(variant, machine, cool, hot=0, start=0, off_by=0):
    """The readings wobble, or their sensors would be taken for stuck. `off_by` is added to the heat."""
    wobbles = [(start + step) % 3 / 4 - 0.25 for step in range(cool + hot)]
    return [
        reading(variant, machine, start + step, step >= cool, (off_by + wobble, wobble))
        for step, wobble in enumerate(wobbles)
    ]


def write_log(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["machine", "time", HEAT, "flow", "maintenance"])
        writer.writeheader()
        writer.writerows(rows)
    return path


def history(variant, machines, steps, seed):
    random = np.random.default_rng(seed)
    for machine in machines:
        step = 0
        while step < steps:
            cool, hot = random.integers(15, 45), random.integers(5, 10)
            for age in range(min(cool + hot, steps - step)):
                row = reading(variant, machine, step, age >= cool, random.normal(size=2).round(3))
                yield row | ({"maintenance": random.choice(KINDS)} if age == cool + hot - 1 else {})
                step += 1


def without_condition(model, path):
    save_model(load_model(model).model_copy(update={"health": None}), path)
    return path


@functools.cache
def model_file(variant):
    path = Path(_FOLDER.name, f"{variant}.json")
    if variant == NO_CONDITION:
        return without_condition(model_file(VARIANTS[0]), path)
    log = write_log(path.with_suffix(".csv"), history(variant, "abcdef", 300, seed=0))
    choice = ["--modes-only"] if variant == "modes-only" else ["--forecaster", "chain"]
    modewatch("train", log, "-o", path, "--modes", 2, *choice)
    model = load_model(path)
    rarer = np.argmin([profile.share for profile in model.summary.modes])
    modes = tuple(
        Mode(name=HOT, description="<s>high</s>", severity="critical") if k == rarer else Mode(name=COOL)
        for k in range(2)
    )
    horizons = Horizons(warning=12 * model.clock.step, critical=2 * model.clock.step)
    save_model(model.model_copy(update={"modes": modes, "horizons": horizons}), path)
    return path


class Client:
    def __init__(self, url):
        self.url = url

    def get(self, path):
        with urlopen(self.url + path, timeout=60) as answer:
            return answer.read().decode()

    def json(self, path):
        return json.loads(self.get(path))

    def series(self):
        """{name: {label values, in the order written: value}}"""
        found = {}
        for family in text_string_to_metric_families(self.get("/metrics")):
            for sample in family.samples:
                found.setdefault(sample.name, {})[tuple(sample.labels.values())] = sample.value
        return found


class Service(Client):
    """The service's own engine, monitor and HTTP server in this process, with events given by hand."""

    def __init__(self, variant, max_metric_machines=10_000):
        self.served = ServedModel(load_model(model_file(variant)))
        self.engine = Engine(self.served, Router(self.served.model.layout))
        self.shard = self.engine.new_shard()
        self.monitor = Monitor(self.served, max_metric_machines)
        self.hold(of=1)
        self.monitor.report("following events", ready=True)
        self.server = start_http(self.monitor, "127.0.0.1", 0)
        super().__init__(self.server.url)

    def hold(self, of):
        self.monitor.show(self.served, {0: self.shard}, of)

    def send(self, events):
        values = [json.dumps(event).encode() for event in events]
        messages = Messages(0, range(len(values)), [None] * len(values), values)
        self.monitor.commit(
            [(self.shard, self.engine.process(self.shard, messages, 10**6, time.time()))], 0.02
        )
