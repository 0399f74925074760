"""Strategies for cells as loggers, spreadsheets and people spell them, and as they misspell them."""

from datetime import datetime, timedelta

from hypothesis import strategies as st


def joined(*pieces):
    return st.tuples(*(st.sampled_from(p) if isinstance(p, list) else p for p in pieces)).map("".join)


def padded(texts):
    return joined(["", "", "", " ", "\u00a0", "\ufeff"], texts, ["", "", "", " ", "\u200b"])


def regrouped(number, digits, marks):
    return f"{number:,.{digits}f}".translate({ord(","): marks[:-1], ord("."): marks[-1]})


DIGITS = st.builds(
    regrouped,
    st.sampled_from([0, 1, 1.125, 2.5, 7, 9.999, 200, 1125, 2500, 9999, 1234567.891]),
    st.sampled_from([0, 1, 3]),
    st.sampled_from([".", ",", ",.", ".,", " ,", "'.", "\u202f,", "\u2019."]),
)
NUMBERS = st.one_of(
    DIGITS,
    joined(
        ["", "-", "+", "\u2212", "0"], DIGITS, ["", "%", " %", "e3", "E-2", "e999", "-", " bar", "\uff05"]
    ),
    DIGITS.map("({})".format),
    st.text("0123456789.,+-eE_ '%()\uff11\uff0e", max_size=6),
)
WORDS = joined(
    ["", "", "", "-", "+"],
    [
        *("", "NA", "nan", "null", "None", "-", "?", "#N/A", "Bad", "inf", "Infinity", "I/O Timeout", "0x1f"),
        *("true", "FALSE", "yes", "RUN", "idle", "E10", "jam", "\uff32\uff35\uff2e", "\uff54rue", "1d", "1f"),
    ],
)
TYPED = (
    st.none() | st.booleans() | st.sampled_from([0, 1, 7, -200, 1125, 9999, 1.125, 2.5, 7.0, 9.999, 10**30])
)
READINGS = padded(NUMBERS | WORDS) | TYPED
_KINDS = st.sampled_from(
    ["clean", "PURGE", "pump", "part:pump", "paint", "x", "1", "0", "no", "1,0", "bad", ""]
)
MARKS = (
    READINGS
    | st.builds(str.join, st.sampled_from(["+", ";", ", ", "|"]), st.lists(_KINDS, max_size=3))
    | st.lists(_KINDS, max_size=3)
)
MACHINES = padded(
    st.sampled_from(["m1", "M1", "007", "7.0", "1,5", "a  b", "a/b", "Du\u0308se", "NA", ""])
) | (st.sampled_from([7, 7.0, 1.125, 10**20, None]))

_CHANGES_OF_CLOCKS = [datetime(2024, 3, 31, 2), datetime(2024, 10, 27, 2), datetime(2025, 3, 4, 5)]
MOMENTS = st.datetimes(datetime(1890, 1, 1), datetime(2210, 1, 1)) | st.builds(
    lambda start, minutes: start + timedelta(minutes=minutes),
    st.sampled_from(_CHANGES_OF_CLOCKS),
    st.integers(-30, 90),
)
DATES = [
    *("%Y%m%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%y/%m/%d", "%Y-%j", "%G-W%V-%u"),
    *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%a %d %b %Y"),
]
CLOCKS = [
    *("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f", "%H:%M:%S.%f999", "%H:%M:%S:%f", "%I:%M %p"),
    *(
        "%H",
        "%H%M",
        "%H%M%S",
        "%H.%M",
        "%H.%M.%S",
        "%H:%M.%S",
        "24:00",
        "%H:%M:60",
        "%H:%M:%S.",
        "%H-%M",
        "%H: %M",
        "%H:5:7",
    ),
]
ZONES = ["", "", "", "Z", "z", " UTC", "+00:00", "+01:00", "-0330", "+01", " +0100", "+23:00", "+01:00:30"]


def written(*pieces):
    return st.builds(datetime.strftime, MOMENTS, joined(*pieces))


ISO_TIMES = written(["%Y-%m-%d"], ["T", " ", "T", " ", "_", "+", "t", ""], CLOCKS, ZONES) | written(
    ["%Y-%m-%d"]
)
COUNTS = st.one_of(
    st.builds(
        lambda seconds, unit: seconds * unit, st.integers(0, 8 * 10**9), st.sampled_from([1, 10**3, 10**9])
    ),
    st.floats(0, 8e9),
    st.floats(3e4, 6e4),
    written(["%Y%m%d"], ["", "%H%M", "%H%M%S"]).map(int),
    st.sampled_from([-3, 1.125, 1e18, 1e300]),
)
TIMES = st.one_of(
    ISO_TIMES,
    padded(ISO_TIMES | written(DATES) | written(DATES, [" ", "T", ""], CLOCKS, ZONES)),
    COUNTS,
    st.builds(regrouped, COUNTS, st.sampled_from([0, 3]), st.sampled_from([".", ",", ",.", " ,"])),
    NUMBERS | WORDS | st.sampled_from(["26:00:01.5", "2 days, 1:00:00", None]),
)
TIME_FORMATS = st.sampled_from(
    [
        None,
        None,
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%y/%m/%d",
        "%Y-%j",
        "%Y-%d-%m",
        "%Y-%m-%dT%H:%M:%SZ",
        "epoch",
        "excel",
    ]
)
