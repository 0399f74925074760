"""Which character parts the cells of a text file."""

import re
import warnings
from functools import lru_cache
from itertools import product

from modewatch.models.schema.spelling import name_key
from modewatch.offline_training.logs.tables.blocks import HEADER_ROWS, ExpectedColumns

_SAMPLE_LINES = 30
_SAMPLE_WIDTH = 400


def find_separator(text: bytes, expected: ExpectedColumns) -> str:
    """The one that sets the expected names apart in the header. CleverCSV's sniffer decides the rest."""
    top = [
        line.strip("\r ") for line in text.decode(errors="ignore").split("\n")[:HEADER_ROWS] if line.strip()
    ]
    outline = _outline(top)
    # Spaces are common inside cells, so they compete only where they may be all that parts them.
    spaced = " " in outline.partition("\n")[0] and not re.search(r"[;\t|]|[^1],|,[^1\n]", outline)
    headers = [line for line in top if all(key in name_key(line) for key in expected.time)]
    matches = {
        separator: max((_matches(line, separator, expected) for line in headers), default=0)
        for separator in ",;\t|" + " " * spaced
    }
    rivals = [separator for separator, count in matches.items() if count and separator != " "]
    if len(rivals) > 1 and (first := _of_first_export(top, rivals, expected)):
        return first
    best = "".join(separator for separator, count in matches.items() if count == max(matches.values()))
    return best[0] if len(best) == 1 or not outline else _sniffed(outline, best)


def _of_first_export(top: list[str], separators: list[str], expected: ExpectedColumns) -> str | None:
    """Of the first line that names the time and has times below it. Later exports may have another."""
    for row, separator in product(range(len(top) if expected.time else 0), separators):
        keys = [name_key(cell.strip('" ')) for cell in top[row].split(separator)]
        if {*filter(None, keys)} > {*expected.time}:
            place, below = (
                keys.index(min(expected.time)),
                (line.split(separator) for line in top[row + 1 :][:2]),
            )
            if any(len(cells) == len(keys) and cells[place].strip('" ')[:1].isdigit() for cells in below):
                return separator
    return None


def _matches(line: str, separator: str, expected: ExpectedColumns) -> int:
    return len({name_key(cell.strip('" ')) for cell in line.split(separator)}.intersection(expected.keys))


def _outline(top: list[str]) -> str:
    """Some lines, reduced to what bears on the separator, so that no text can make sniffing slow."""
    sample = "\n".join(line[: 4 * _SAMPLE_WIDTH] for line in top[:2] + top[2:][-_SAMPLE_LINES:])
    sample = re.sub(r'[^\n\t ,;|".:/1]+', "a", re.sub(r"-?[0-9]+", "11", sample))
    return "\n".join(line[:_SAMPLE_WIDTH] for line in sample.split("\n"))


@lru_cache(maxsize=64)
def _sniffed(outline: str, candidates: str) -> str:
    from clevercsv import Detector

    with warnings.catch_warnings(action="ignore"):
        dialect = Detector().detect(outline, delimiters=list(candidates))
    return (dialect and dialect.delimiter) or candidates[0]
