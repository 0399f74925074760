"""Simulated fleets of any size, and what a process has used."""

import os
import re
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np

from modewatch.cli.service_options import read_history
from modewatch.models.model_file import load_model
from modewatch.service.messages.history import History
from modewatch.service.settings import KafkaSettings
from modewatch.service.streaming.publishing import publish
from tests.serving import modewatch

PARTITIONS = 6
_MOST_PRINTERS = 1000


def simulate(log, printers, rows):
    """The model was trained on seed 0."""
    modewatch("simulate", "-o", log, "--printers", printers, "--rows", rows, "--seed", 1)


def fleet(model, machines, events):
    """Events in order of time, from machines that take turns. A large fleet is cut from long histories."""
    printers = min(machines, _MOST_PRINTERS)
    with tempfile.TemporaryDirectory() as folder:
        simulate(log := Path(folder, "log.csv"), printers, events // printers)
        whole = read_history([log], load_model(model).layout, []).events
    machine, turn = np.divmod(np.arange(len(whole.time)), events // machines)
    time = whole.time - whole.time[turn == 0][machine] + whole.time[0]
    cut = whole._replace(machine=machine, time=time).take(np.argsort(turn, kind="stable"))
    return History([f"printer-{number:06}" for number in range(machines)], cut)


def send(topics, model, history, rate=None):
    settings = KafkaSettings(
        bootstrap_servers=topics.broker.address,
        topic_prefix=topics.prefix,
        partitions=topics.partitions,
        rate=rate,
    )
    publish(history, load_model(model).layout, settings)


def cpu_seconds(process):
    """Of all its threads, in user and system mode."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(process, field="VmRSS"):
    """Resident memory now, or at its peak with VmHWM."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024 / 1e6


def print_table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
