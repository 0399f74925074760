"""Write a model's modes, forecasts and data quality as one HTML page."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a model file made by `modewatch train`")
    parser.add_argument(
        "-o", "--output", metavar="REPORT.html", type=Path, required=True, help="the page to write"
    )
    parser.add_argument("--title", help="the page's heading (default: the model file's name)")


def run(options: Namespace) -> None:
    from modewatch.models.files import check_output
    from modewatch.models.model_file import load_model
    from modewatch.offline_training.report.page import write_report

    check_output(options.output, [options.model])
    write_report(load_model(options.model), options.output, options.title or options.model.name)
