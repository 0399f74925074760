"""The geometry of the modes as a probabilistic automaton.

The modes stand in two rows, and every move runs through the band between them, so none crosses a mode.
"""

import math
from typing import NamedTuple

import numpy as np

from modewatch.models.model_file import Model
from modewatch.models.records import Floats
from modewatch.offline_training.report.modes import departures
from modewatch.offline_training.report.networks import Drawing, Networks, line_up
from modewatch.offline_training.report.wording import wrapped

_PAGE, _GAP, _MARGIN = 1080, 14, 52
_HEADER, _LINE, _FOOTER = 42, 15, 20
_WIDEST, _NARROWEST = 300, 150
_ONE_ROW = 3
_LEAST_DEPARTURES = 0.08
_MOST_ARROWS = 26
_LABEL_WIDTH, _LABEL_HEIGHT = 42, 18


class Box(NamedTuple):
    mode: int
    corner: complex
    above: bool
    """True in the upper row, whose loops and starts are drawn on top."""
    name: list[str]
    network: Drawing | None


class Arrow(NamedTuple):
    source: int
    target: int
    chance: float
    curve: tuple[complex, ...]
    """A cubic Bézier curve."""
    thickness: float
    label_at: complex


class Automaton(NamedTuple):
    width: float
    height: float
    box_width: float
    box_height: float
    header: float
    """How far down a box its network begins."""
    named: bool
    """False when the sensors are lettered, and need a key."""
    boxes: list[Box]
    arrows: list[Arrow]


def draw_automaton(model: Model, networks: Networks) -> Automaton:
    count, transition = model.hmm.modes, model.hmm.transition
    columns = count if count <= _ONE_ROW else math.ceil(count / 2)
    width = min(max(_PAGE / columns - _GAP, _NARROWEST), _WIDEST)
    named = networks.names_fit(width)
    drawings = [
        networks.small(mode, width) if networks.links or networks.lagged else None for mode in range(count)
    ]
    names = [wrapped(mode.name, int((width - 16) / 6.9)) for mode in model.modes]
    header = _HEADER + _LINE * max(map(len, names))
    height = header + (drawings[0].height if drawings[0] else 0) + (_FOOTER if model.kinds else 4)
    moves = _main_moves(departures(model))
    band = 8 if count == 1 else min(90 + 6 * len(moves), 260)
    boxes = {}
    for place, mode in enumerate(_in_order(model)):
        above = place < columns
        # The lower row runs backwards, which makes the order a ring.
        column = place if above else 2 * columns - 1 - place - count % 2 / 2
        corner = complex(_GAP / 2 + column * (width + _GAP), _MARGIN + (0 if above else height + band))
        boxes[mode] = Box(mode, corner, above, names[mode], drawings[mode])
    arrows = _arrows(moves, transition, boxes, complex(width, height), band)
    bottom = _MARGIN + height + band + (height + _MARGIN if count > columns else 0)
    return Automaton(
        columns * (width + _GAP), bottom, width, height, header, named, list(boxes.values()), arrows
    )


def _in_order(model: Model) -> list[int]:
    """Modes that lead to one another side by side, and most moves running left to right."""
    shares = np.array([profile.share for profile in model.summary.modes])
    flows = shares[:, None] * model.hmm.transition
    order = line_up(flows)
    ahead = np.arange(len(order)) @ model.hmm.start[order] <= (len(order) - 1) / 2
    return order if ahead else order[::-1]


def _main_moves(leaving: Floats) -> list[tuple[int, int]]:
    """Each mode's likeliest move, then the others by their share of its departures, as far as room allows."""
    shares = leaving[:, :-1]
    rank = shares + (shares == shares.max(axis=1, keepdims=True))
    worthy = (shares >= _LEAST_DEPARTURES) | ((rank > 1) & (shares > 0))
    moves = sorted(((int(a), int(b)) for a, b in np.argwhere(worthy)), key=lambda move: -rank[move])
    return moves[: max(_MOST_ARROWS, len(shares))]


def _arrows(
    moves: list[tuple[int, int]], transition: Floats, boxes: dict[int, Box], size: complex, band: float
) -> list[Arrow]:
    ports = _ports(moves, boxes, size)
    arrows: list[Arrow] = []
    likeliest = max((transition[move] for move in moves), default=1)
    for move in moves:
        source, target = (boxes[mode] for mode in move)
        start, end = (ports[mode, move] for mode in move)
        depth = band * (min(0.2 + abs(end - start) / 900, 0.95) if source.above == target.above else 0.5)
        pulls = [1j * depth * (1 if box.above else -1) for box in (source, target)]
        curve = (start, start + pulls[0], end + pulls[1], end + 8 * pulls[1] / depth)
        label_at = _free_spot(curve, [arrow.label_at for arrow in arrows])
        chance = float(transition[move])
        arrows.append(Arrow(*move, chance, curve, 1 + 2.5 * math.sqrt(chance / likeliest), label_at))
    return arrows


def _ports(
    moves: list[tuple[int, int]], boxes: dict[int, Box], size: complex
) -> dict[tuple[int, tuple[int, int]], complex]:
    """Where each move meets each of its two modes, ordered so that the arrows of one mode do not cross."""
    ports = {}
    for mode, box in boxes.items():
        bearings = []
        for move in (move for move in moves if mode in move):
            other = boxes[sum(move) - mode]
            across = (other.corner - box.corner).real
            way = 1 if move[0] < move[1] else -1
            if other.above == box.above:
                bearings.append((math.copysign(1e6, across) - across, way * across, move))
            else:
                bearings.append((across, way, move))
        for place, (*_, move) in enumerate(sorted(bearings)):
            along = size.real * (0.06 + 0.88 * (place + 0.5) / len(bearings))
            ports[mode, move] = box.corner + complex(along, size.imag * box.above)
    return ports


def _free_spot(curve: tuple[complex, ...], taken: list[complex]) -> complex:
    """The point of a curve nearest its start whose label covers no other, or else the roomiest."""

    def room(spot: complex) -> float:
        gaps = [
            max(abs((spot - at).real) / _LABEL_WIDTH, abs((spot - at).imag) / _LABEL_HEIGHT) for at in taken
        ]
        return min([1.0, *gaps])

    spots = [
        sum(
            math.comb(3, power) * t**power * (1 - t) ** (3 - power) * point
            for power, point in enumerate(curve)
        )
        for t in np.linspace(0.2, 0.8, 25).tolist()
    ]
    return max(spots, key=room)
