"""Numbers, sizes, durations and words, whether they arrive as JSON values or as text."""

import re
from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction

from dashboard.plans.field import Field, suggest
from dashboard.plans.plan import Size

MAX_PODS = 1_000_000
MAX_SECONDS = 365 * 86400

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SPELLINGS = {
    **dict.fromkeys(("d", "day", "days"), Fraction(86400)),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), Fraction(3600)),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), Fraction(60)),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), Fraction(1)),
    "ms": Fraction(1, 1000),
}
# "3.0" is 3, but "1.000" means a thousand in many countries.
_WHOLE = re.compile(r"([+-]?)([0-9]+)(?:\.00?)?")
_TERM = re.compile(r"([0-9]+(?:\.[0-9]{1,2})?)\s*([a-z]+)\s*")
# Python calls them unprintable: wide and no-break spaces, and the joiners in emoji and scripts.
_BLANK = re.compile("[\xa0\u2000-\u200a\u202f\u3000\u200c\u200d]")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def count(field: Field, most: int, least: int = 0) -> int:
    number = _whole(field, _spelling(field))
    if number is None:
        field.refuse(f"{field.shown} is not a whole number")
    if not least <= number <= most:
        field.refuse(f"{field.shown} is not between {least} and {most}")
    return number


def size(field: Field, most_percent: int = 100) -> Size:
    spelling = _spelling(field)
    percent = spelling.endswith("%")
    number = _whole(field, spelling.removesuffix("%").rstrip())
    if number is None:
        field.refuse(
            f"{field.shown} is not a size; write a whole number of pods or a whole percentage, "
            "such as 3 or 30%"
        )
    if percent and number > most_percent:
        field.refuse(f"{field.shown} is over {most_percent}%")
    if number > MAX_PODS:
        field.refuse(f"{field.shown} is over the limit of {MAX_PODS} pods")
    return Size(number, percent)


def optional_size(field: Field, most_percent: int = 100) -> Size | None:
    return size(field, most_percent) if field.given else None


def weight(field: Field, full: int) -> int:
    """A share out of `full`, with or without a percent sign."""
    return count(replace(field, value=_spelling(field).removesuffix("%") or field.value), full)


def duration(field: Field) -> int:
    spelling = _spelling(field).lower()
    seconds = _whole(field, spelling)
    if seconds is None:
        terms = _TERM.findall(spelling)
        if not terms or _TERM.sub("", spelling) or any(u not in _SPELLINGS for _, u in terms):
            field.refuse(
                f"{field.shown} is not a duration; write seconds, or units as in 90s, 10m or 1h30m"
            )
        total = sum(Fraction(amount) * _SPELLINGS[unit] for amount, unit in terms)
        if total % 1:
            field.refuse(f"{field.shown} is not a whole number of seconds")
        seconds = int(total)
    if seconds > MAX_SECONDS:
        field.refuse(f"{field.shown} is over the limit of {format_duration(MAX_SECONDS)}")
    return seconds


def format_duration(seconds: int) -> str:
    """The shortest spelling: 5400 is "1h30m"."""
    terms = []
    for unit, length in _UNITS.items():
        amount, seconds = divmod(seconds, length)
        if amount:
            terms.append(f"{amount}{unit}")
    return "".join(terms) or "0s"


def flag(field: Field) -> bool:
    """True or false; false when left out."""
    if not field.given or isinstance(field.value, bool):
        return bool(field.value)
    if not isinstance(field.value, str) or field.value.strip().lower() not in _TRUTH:
        field.refuse(f"{field.shown} is neither true nor false")
    return _TRUTH[field.value.strip().lower()]


def text(field: Field) -> str:
    """One line of text; empty when left out."""
    if not field.given:
        return ""
    if not isinstance(field.value, str):
        field.refuse(f"expected text, not {field.shown}")
    words = re.sub(r"\s+", " ", field.value.strip(), flags=re.ASCII)
    if not _BLANK.sub("", words).isprintable():
        field.refuse(f"{field.shown} has a character that cannot be printed")
    return words


def choice(field: Field, options: Collection[str]) -> str:
    """One of the options, in any case; empty when left out."""
    word = text(field).lower()
    if field.given and word not in options:
        field.refuse(f"{field.shown} is not known; {suggest(word, options)}")
    return word


def _spelling(field: Field) -> str:
    value = field.value
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return ""
    if value.bit_length() > 64 if isinstance(value, int) else len(str(value).strip()) > 60:
        field.refuse(f"{field.shown} is too long")
    spelling = str(value).strip()
    if re.match(r"-[0-9.]*[1-9]", spelling):
        field.refuse(f"{field.shown} is negative")
    return spelling


def _whole(field: Field, spelling: str) -> int | None:
    match = _WHOLE.fullmatch(spelling)
    if match is None:
        return None
    if len(match[2]) > 1 and match[2].startswith("0"):
        field.refuse(f"{field.shown} has a leading zero, which some tools read as octal; remove it")
    return int(match[2])
