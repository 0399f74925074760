"""Whether a quality flag says that a value is no reading."""

import re
from collections.abc import Sequence
from functools import lru_cache

from modewatch.models.schema.layout import Layout
from modewatch.models.schema.numbers import parse_number
from modewatch.models.schema.spelling import as_text, name_key

QUALITY = (
    r"((data|opc|tag|signal|value)[\W_]?)?(quality|qual|validity|integrity)([\W_]?(code|flag|detail))?"
    r"|qualität|q|qc"
)
QUALITY_NAME = re.compile(f"{QUALITY}|(is[\\W_]?)?(good|valid)")
"""What a long table or a message calls the flag beside its value."""
STATUS = r"status([\W_]?code)?|flag"
"""These may as well speak of the machine, whose faults must never be left out."""
_OF_A_SENSOR = re.compile(rf"(.+?)[\W_]*(?:({STATUS})|(?<![a-z])q|quality|qual|qc|valid(ity)?)\W*")
_VALUE = re.compile(r"[\W_]*(value|val|pv|v)\W*$")
OPC_GOOD = range(192, 224)
OPC_UA_UNCERTAIN = 1 << 30
"""OPC UA's codes for uncertain and bad values start here."""
OPC_BAD = re.compile(r"\W*(bad|uncertain|invalid|questionable|doubtful|stale)")
_BAD_WORD = re.compile(
    rf"{OPC_BAD.pattern}|.*(fail|error|\bfault|timeout|not ?(good|ok|conn)|out of serv|unavail|unreliable)"
    r"|suspect|schlecht|ungültig|unsicher|[bu]$|nok$|no$"
)


def flag_number(flag: object) -> float | None:
    text = name_key(as_text(flag))
    return float(int(text, 16)) if re.fullmatch("0x[0-9a-f]{1,8}", text) else parse_number(text, ".")


def is_bad(flag: object, zero_is_good: bool | None) -> bool:
    """Uncertain counts as bad, since such a value is mostly the last good one repeated."""
    if (number := flag_number(flag)) is None:
        return bool(_BAD_WORD.match(name_key(as_text(flag))))
    if name_key(as_text(flag)) in ("true", "false"):
        return not number
    if zero_is_good:
        # OPC UA keeps details of a good value in the bits above the first byte.
        return number not in OPC_GOOD and (number % 256 != 0 or not 0 <= number < OPC_UA_UNCERTAIN)
    # Besides OPC DA, 1 and 100% are good, and so is 128 on Profibus.
    return number not in (1, 100) and not 128 <= number < OPC_GOOD.stop


def flagged_sensor(key: str, sensors: Sequence[str]) -> tuple[str, bool] | None:
    """The sensor that a name such as temp_quality speaks of, and whether it only says "status"."""
    own = _OF_A_SENSOR.fullmatch(key)
    found = [s for s in sensors if own and own[1] in (name_key(s), _VALUE.sub("", name_key(s)))]
    return (found[0], bool(own[2])) if own and found else None


class MessageFlags:
    """The flags among a message's fields, by the rules for a log's columns."""

    def __init__(self, layout: Layout, readings: Sequence[str]) -> None:
        self._layout, self._readings = layout, readings
        self.role = lru_cache(maxsize=4096)(self._role)

    def bad_readings(self, name: str, flag: object, tag: str | None) -> Sequence[str] | None:
        """The readings that this field calls bad, or None if it is no flag. `tag` is the long form's."""
        if (role := self.role(name[:256], tag is not None)) is None:
            return None
        (readings, status), text, zero_is_good = role, name_key(as_text(flag)[:64]), self._layout.zero_is_good
        if (number := flag_number(text)) is None:
            bad = bool(OPC_BAD.match(text)) if status else is_bad(text, None)
        elif zero_is_good is None:
            # A small number does not show which convention it follows, unless training saw such flags.
            bad = abs(number) >= OPC_UA_UNCERTAIN or (text == "false" and not status)
        else:
            bad = is_bad(text, zero_is_good)
        return ([tag] if tag and not readings else readings) if bad else ()

    def _role(self, name: str, long: bool) -> tuple[Sequence[str], bool] | None:
        """The readings that it speaks of (none in the long form), and whether it only says "status"."""
        key = name_key(name)
        if not key or name in (*self._layout.sources, *self._layout.machine, self._layout.maintenance):
            return None
        if long and (QUALITY_NAME.fullmatch(key) or re.fullmatch(STATUS, key)):
            return (), not QUALITY_NAME.fullmatch(key)
        if own := flagged_sensor(key, self._readings):
            return [own[0]], own[1]
        return (self._readings, False) if key == name_key(self._layout.quality or "") else None
