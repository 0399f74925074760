"""Rename a model's modes, or set their severities, the alert horizons, limits and machines' facts."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from modewatch.cli.log_options import add_facts_option
from modewatch.models.schema.lengths import length_of_time


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", type=Path, help="changed in place; with no option, only shown"
    )
    for flag, second, meaning in (
        ("--rename", "NAME", "MODE is a name or a number, as `train` prints them"),
        ("--severity", "LEVEL", "ok, warning or critical"),
    ):
        parser.add_argument(
            flag,
            nargs=2,
            metavar=("MODE", second),
            action="append",
            default=[],
            help=f"{meaning}; repeatable",
        )
    parser.add_argument(
        "--warning", metavar="H", help="warn when maintenance is due within this time, such as 2d"
    )
    parser.add_argument("--critical", metavar="H", help="the same for critical alerts")
    parser.add_argument(
        "--limit",
        metavar="'SENSOR>=VALUE'",
        action="append",
        default=[],
        help="a known bound, with >= or <=; the value none removes it; repeatable",
    )
    add_facts_option(parser)


def run(options: Namespace) -> None:
    from modewatch.models.model_file import load_model, save_model
    from modewatch.offline_training.finishing.description import describe_model
    from modewatch.offline_training.finishing.editing import edited

    model = load_model(options.model)
    if any(
        (options.rename, options.severity, options.warning, options.critical, options.limit, options.facts)
    ):
        model = edited(
            model,
            names=dict(options.rename),
            severities=dict(options.severity),
            warning=length_of_time("--warning", options.warning, model.layout.timestamps),
            critical=length_of_time("--critical", options.critical, model.layout.timestamps),
            limit=options.limit,
            facts=options.facts,
        )
        save_model(model, options.model)
    print(describe_model(model))
