"""Say what the service would read from a topic, what it would not, and which format fits."""

import argparse
from pathlib import Path

from modewatch.cli.service_options import add_kafka_options, add_source_options, kafka_settings
from modewatch.models.errors import InputError

MOST_MESSAGES = 100_000


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="the model file, which knows the sensors' names")
    add(
        "--messages",
        type=int,
        default=1000,
        metavar="N",
        help="how many of the newest to read (default: 1000)",
    )
    add_source_options(parser)
    add_kafka_options(parser)


def run(options: argparse.Namespace) -> None:
    from modewatch.models.model_file import load_model
    from modewatch.service.settings import SourceSettings
    from modewatch.service.sources.formats import parse_sources
    from modewatch.service.sources.inspection import inspect
    from modewatch.service.streaming.browsing import sample

    settings = kafka_settings(SourceSettings, options)
    if not settings.source:
        raise InputError("name the topic with --source TOPIC.")
    if not 1 <= options.messages <= MOST_MESSAGES:
        raise InputError(f"--messages must be from 1 to {MOST_MESSAGES:,}.")
    sources, layout = parse_sources(settings.source), load_model(options.model).layout
    reports = (
        inspect(source, ":" in given, sample(settings, source.topic, options.messages), layout, settings)
        for given, source in zip(settings.source, sources, strict=True)
    )
    print("\n\n".join(map("\n".join, reports)))
