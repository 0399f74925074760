"""What the service would make of a sample of a source, and which format fits it best."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from modewatch.models.schema.layout import Layout
from modewatch.models.schema.spelling import counted, listed, quoted
from modewatch.models.schema.times import format_time
from modewatch.service.messages.decoding import Decoded, Decoder
from modewatch.service.messages.envelopes import Messages
from modewatch.service.messages.routing import Rejection, Router
from modewatch.service.settings import SourceSettings
from modewatch.service.sources.encodings import encoding_of
from modewatch.service.sources.formats import FORMAT_NAMES, Format, Source, load_format
from modewatch.service.sources.translation import Translated, Translator
from modewatch.service.status import Reason

_PAUSE_SECONDS = 0.02


class FormatTrial(NamedTuple):
    """A sample, read by one format."""

    translated: Translated
    decoded: Decoded
    rejections: dict[int, Rejection]
    """By position in the sample, from either stage."""

    @property
    def score(self) -> tuple[int, int]:
        events = self.decoded.events
        used = np.count_nonzero(~np.isnan(events.values)) + np.count_nonzero(events.marks)
        return int(used), -len(self.rejections)


def try_format(form: Format, sample: Messages, layout: Layout, settings: SourceSettings) -> FormatTrial:
    """The sample's offsets must be its positions."""
    router = Router(layout)
    translator = Translator(form, encoding_of(form.encoding, settings), layout, router)
    # The registry answers in the background. Only a failure comes with a reason.
    while (translated := translator.translate(sample)).waits_for and not translated.waits_for.args:
        time.sleep(_PAUSE_SECONDS)
    events = translated.events
    flat = Messages(0, range(len(events)), [event[3].key for event in events], [event[4] for event in events])
    decoded = Decoder(layout, router).decode(flat)
    later = {events[at][2]: rejection for at, rejection in decoded.rejections.items()}
    return FormatTrial(translated, decoded, later | translated.rejections)


def inspect(
    source: Source, is_named: bool, sample: Messages, layout: Layout, settings: SourceSettings
) -> Iterator[str]:
    """The lines of the report. Unless the source's format `is_named`, it is about the one that fits best."""
    if not sample.offsets:
        yield f"{source.topic} holds no messages."
        return
    names = [name for name in FORMAT_NAMES if name != "avro" or settings.schema_registry]
    forms = {source.name: source.format} | {name: load_format(name) for name in names}
    trials = {name: try_format(form, sample, layout, settings) for name, form in forms.items()}
    best = max(trials, key=lambda name: trials[name].score)
    fits = trials[best].score[0] > 0
    shown = source.name if is_named or not fits else best
    yield f"{source.topic}: the newest {counted(len(sample.offsets), 'message')}, read as {shown}"
    yield from _read(trials[shown], layout)
    yield from _not_read(trials[shown], sample)
    yield ""
    if fits:
        rejected = len(trials[best].rejections)
        doubt = f", but rejects {counted(rejected, 'message')}" if rejected else ""
        yield f"{best} fits best{doubt}. Serve with: --source {source.topic}:{best}"
    elif absence := trials.get("avro", trials[shown]).translated.waits_for:
        yield f"The schema registry did not answer: {absence}."
    elif not settings.schema_registry and any(value and not value[0] for value in sample.values):
        yield "This looks like Avro. Give --schema-registry URL."
    else:
        yield "No format finds a reading. A mapping file can say where they are: see docs/sources.md."
        yield f"The newest message: {_shown(sample, len(sample.offsets) - 1)}"


def _read(trial: FormatTrial, layout: Layout) -> Iterator[str]:
    events, machines = trial.decoded.events, trial.decoded.machines
    yield f"\nRead: {counted(len(machines), 'event')}"
    if not machines:
        return
    yield f"  machines     {len(set(machines)):,}: {listed(sorted(set(machines)), 6)}"
    if layout.time and len(times := np.delete(events.time, [*trial.decoded.retirements, *trial.decoded.off])):
        yield f"  times        {format_time(times.min(), layout)} to {format_time(times.max(), layout)}"
    sensors = dict.fromkeys(layout.sources, 0)
    for column, count in zip(layout.columns, np.count_nonzero(~np.isnan(events.values), axis=0), strict=True):
        if column.source in sensors:
            sensors[column.source] += int(count)
    kinds = {kind: int(np.count_nonzero(events.marks >> bit & 1)) for bit, kind in enumerate(layout.kinds)}
    for title, counts in (("readings", sensors), ("maintenance", kinds)):
        if any(counts.values()):
            yield f"  {title:<12} {_counts(Counter(counts), most=len(counts))}"
    if absent := [name for name, count in sensors.items() if not count]:
        yield f"  not seen     {listed(absent)}"


def _not_read(trial: FormatTrial, sample: Messages) -> Iterator[str]:
    translated, lines = trial.translated, []
    if translated.unknown:
        lines.append(f"  unknown to the model: {_counts(translated.unknown, most=12)}")
    if translated.bad_quality:
        lines.append(f"  {counted(translated.bad_quality, 'reading')} of bad quality")
    if translated.skipped:
        lines.append(f"  {counted(translated.skipped, 'message')} with nothing for this model")
    by_reason: dict[Reason, list[int]] = {}
    for at, rejection in sorted(trial.rejections.items()):
        by_reason.setdefault(rejection.reason, []).append(at)
    for reason, (first, *others) in by_reason.items():
        lines.append(
            f"  {counted(1 + len(others), 'message')} rejected as {reason}: {trial.rejections[first].detail}"
        )
        lines.append(f"    for example {_shown(sample, first)}")
    yield from ["\nNot read:", *lines] if lines else []


def _counts(counts: Counter[str], most: int) -> str:
    named: Sequence[str] = [f"{quoted(name)} {count:,}" for name, count in counts.most_common(most) if count]
    return ", ".join(named) + (f" and {len(counts) - most:,} more" if len(counts) > most else "")


def _shown(sample: Messages, at: int) -> str:
    """Escaped, so that a message cannot send commands to the terminal."""
    key, value = sample.keys[at], sample.values[at]
    texts = (repr(part).removeprefix("b") for part in (key and key[:80], value and value[:300]))
    return "key {}, value {}".format(*texts)
