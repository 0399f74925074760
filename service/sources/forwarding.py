"""From the rerouted topic back to the events topic. Only the key changes, so an event means what it did."""

import math

import numpy as np

from modewatch.models.schema.layout import MACHINE_SEPARATOR, Layout
from modewatch.service.messages.decoding import Decoder
from modewatch.service.messages.envelopes import OWN_MARK, Messages
from modewatch.service.messages.routing import Router
from modewatch.service.sources.translation import TIMELESS, Destination, Translated

_AT_ONCE = 2000


class Forwarder:
    def __init__(self, layout: Layout, router: Router) -> None:
        self._router, self._decoder = router, Decoder(layout, Router(layout))

    def translate(self, messages: Messages, room: float = math.inf) -> Translated:
        messages = messages.take(slice(_AT_ONCE))
        sizes = np.cumsum([len(value or b"") + 100 for value in messages.values])
        messages = messages.take(slice(np.searchsorted(sizes, room) + 1))
        count, decoded = len(messages.offsets), self._decoder.decode(messages)
        times = np.nan_to_num(decoded.events.time, nan=TIMELESS)
        times[[at for at in (*decoded.retirements, *decoded.off) if not times[at]]] = TIMELESS
        # One with a bad value beside good ones is reported when it arrives.
        done = Translated(count, int(sizes[count - 1]), rejections=dict(decoded.rejections))
        places = {machine: self._destination(machine) for machine in set(decoded.machines)}
        for at, machine, time in zip(
            decoded.events.machine.tolist(), decoded.machines, times.tolist(), strict=True
        ):
            destination, key, value = places[machine], messages.keys[at], messages.values[at]
            if self._router.parts > 1 and MACHINE_SEPARATOR.encode() in (key or b""):
                # The key may be all that names the machine's later parts.
                destination = destination._replace(key=machine.encode())
            done.events.append((time, 0, messages.offsets[at], destination, value and OWN_MARK + value))
            done.rejections.pop(at, None)
        return done

    def _destination(self, machine: str) -> Destination:
        return Destination(machine, self._router.key(machine), self._router.home(machine), {})
