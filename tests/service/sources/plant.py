"""A press with three sensors, and what a format makes of its messages."""

import json

from modewatch.models.schema.layout import Column, Layout
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.routing import Router
from modewatch.service.settings import SourceSettings
from modewatch.service.sources.encodings import encoding_of
from modewatch.service.sources.formats import load_format
from modewatch.service.sources.translation import Translator

NOON, ISO = 1_736_164_800, "2025-01-06T12:00:00Z"
LAYOUT = Layout(
    machine=("unit",),
    time=("at",),
    timestamps=True,
    columns=(Column(name="flow"), Column(name="temp"), Column(name="valve", categories=("open", "shut"))),
    kinds=("part:seal", "failure:seal", "clean"),
)


def translator(name, layout=LAYOUT, **settings):
    form = load_format(str(name))
    return Translator(form, encoding_of(form.encoding, SourceSettings(**settings)), layout, Router(layout))


def messages(*values, key=b"gateway", offset=0):
    values = [json.dumps(value).encode() if isinstance(value, dict | list) else value for value in values]
    return Messages(0, range(offset, offset + len(values)), [key] * len(values), values)


def events(translated):
    """Each as its machine, its seconds after noon and its other fields."""
    return [
        (
            destination.machine,
            time - NOON,
            {
                name: held
                for name, held in json.loads(value).items()
                if name not in (*destination.fields, "at")
            },
        )
        for time, _, _, destination, value in translated.events
    ]


def reasons(translated):
    return {at: rejection.reason for at, rejection in translated.rejections.items()}
