"""Judging what each column of readings holds: numbers, categories or free text."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modewatch.models.records import Floats
from modewatch.models.schema.layout import MAX_CATEGORIES, Column, Layout
from modewatch.models.schema.readings import missing_values, reading_parser
from modewatch.models.schema.spelling import as_text, listed, name_key, natural_order, tidy
from modewatch.offline_training.logs.cells.numbers import distinct

_MAX_WORDS = 16 * MAX_CATEGORIES
_OVERFLOW = "(other texts)"
_STRAY_SHARE = 0.02
_MANY_NUMBERS = 10
_MANY_WORDS = 20
MOST_NUMBERED = 48
_CODE_NAME = re.compile(r"(code|status|state|alarm|event|program|recipe)[\W_]?(id|no)?$", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[+-]?[0-9][0-9.,]{0,20}(?: |°|(?<=[.,][0-9])|(?<=[.,][0-9]{2}))[^0-9 ]{1,8}")


@dataclass
class ColumnTally:
    """What one column has held so far."""

    name: str
    unit: str | None = None
    numbers: int = 0
    values: set[float] = field(default_factory=set)
    """The distinct numbers, until they are too many to be categories."""
    words: Counter[str] = field(default_factory=Counter)
    """How often each word came, until there are too many. A word's place in it is its code."""

    def add_values(self, numbers: pl.Series, missing: frozenset[float]) -> None:
        for sample in (numbers.head(8 * MAX_CATEGORIES), numbers):
            if len(self.values) <= MAX_CATEGORIES:
                found = np.unique(sample.to_numpy())
                self.values.update(found[np.isfinite(found)][: 2 * MAX_CATEGORIES].tolist())
                self.values -= missing

    def add_words(self, cells: pl.Series) -> NDArray[np.int16]:
        """Each cell's code; -1 where it is no word."""
        texts, indices = distinct(cells)
        for text, count in zip(texts, np.bincount(indices).tolist(), strict=True):
            if text:
                self.words[text if text in self.words or len(self.words) < _MAX_WORDS else _OVERFLOW] += count
        codes = {"": -1} | {word: code for code, word in enumerate(self.words)}
        return np.array([codes[text if text in codes else _OVERFLOW] for text in texts], np.int16)[indices]

    def real_words(self, layout: Layout) -> Counter[str]:
        """The words other than those for a missing reading, each in one spelling."""
        missing = missing_values(layout).words
        spellings: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for word in sorted(self.words):
            if name_key(word) not in missing:
                counts[spellings.setdefault(name_key(word), tidy(word))] += self.words[word]
        return counts

    def judge(self, layout: Layout) -> Column | str:
        """The column, or the reason why it cannot be one of readings."""
        words = self.real_words(layout)
        # The decimal mark was still open while the values were added.
        self.values -= missing_values(layout).numbers
        if not words and not self.values:
            return "it is empty"
        if self.holds_numbers(layout) and not self._holds_codes(layout):
            return Column(name=self.name, unit=self.unit)
        categories = sorted([*words, *map(as_text, self.values)], key=natural_order)
        examples = listed([word for word, _ in words.most_common(2)])
        if sum(bool(_WITH_UNIT.fullmatch(word)) for word in words) > _MANY_WORDS:
            return f"its numbers carry different units, such as {examples}"
        if len(categories) > MAX_CATEGORIES:
            return f"it holds over {MAX_CATEGORIES} different texts, such as {examples}"
        if len(words) > _MANY_WORDS and 2 * len(words) > words.total():
            return f"it holds free text, such as {examples}"
        return Column(name=self.name, categories=tuple(categories))

    def holds_numbers(self, layout: Layout) -> bool:
        words = self.real_words(layout)
        return not words or self._has_only_strays(words)

    @property
    def is_named_as_codes(self) -> bool:
        return bool(_CODE_NAME.search(self.name))

    def _holds_codes(self, layout: Layout) -> bool:
        """Whether the numbers are names, such as alarms 101 and 305, of which a step must not take a mean."""
        return (
            self.is_named_as_codes
            and name_key(self.name) != name_key(layout.interval or "")
            and len(self.values) <= min(MOST_NUMBERED, self.numbers / 3)
            and all(value.is_integer() for value in self.values)
        )

    def _has_only_strays(self, words: Counter[str]) -> bool:
        """Whether the words are slips and a logger's excuses among numbers, rather than codes."""
        # "None" is an alarm code among words, but Python's missing value among numbers.
        strays = sum(count for word, count in words.items() if name_key(word) != "none")
        if not self.values:
            return False
        few = strays <= 1 or (len(self.values) > 1 and strays <= _STRAY_SHARE * self.numbers)
        measured = sum(not value.is_integer() for value in self.values) > len(words)
        return few or measured or len(self.values) >= max(_MANY_NUMBERS, min(2 * len(words), MAX_CATEGORIES))

    def is_unreadable(self, layout: Layout) -> bool:
        """Whether a column that should hold numbers holds many different words and no number."""
        return not self.numbers and len(self.real_words(layout)) > _MANY_WORDS

    def word_values(self, column: Column, layout: Layout) -> Floats:
        """The reading that each word's code stands for."""
        return np.array(list(map(reading_parser(column, layout), self.words)), np.float64)


def category_codes(numbers: Floats, column: Column, layout: Layout) -> Floats:
    """The codes of numbers in a column of categories."""
    values, indices = np.unique(numbers, return_inverse=True)
    return np.array(list(map(reading_parser(column, layout), values.tolist())))[indices]
