"""Parse YAML or JSON into events, and say why a file that is neither went wrong.

No message here quotes the file, which may hold credentials.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from dashboard.plans.plan import PlanError

# The client's single file has no libyaml.
_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
TEMPLATE = "this looks like a template; render it first, as with `helm template`"
_NO_BREAK = (
    "a no-break space, as in text copied from a web page, which YAML does not treat as a space; "
    "type an ordinary space, or put the value in quotes to keep the no-break space"
)
# Where one stands in for a space, YAML makes it part of an unquoted key or value.
_MEANT_AS_SPACE = re.compile(r"^[ -]*\xa0|\xa0$|:\xa0|\xa0#")
_FENCED = re.compile(r"(\s*)```\w* *(\r?\n.*\n)```\s*", re.DOTALL)
_DOCUMENT_MARK = re.compile(r"^(--- *\r?\n)\ufeff", re.MULTILINE)
_ESCAPES = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)
# The first pattern that matches a line near the parser's error gives the cause.
_COMMON_MISTAKES = (
    (_MEANT_AS_SPACE, _NO_BREAK),
    (re.compile(r"^\ufeff"), "a byte order mark, which can come from joining files; remove it"),
    (re.compile(r"^```"), "a code fence; remove it, and any text outside it"),
    (re.compile(r"\{\{"), TEMPLATE),
)


def as_text(source: bytes | str) -> str:
    try:
        return source if isinstance(source, str) else source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise PlanError(f"line {line}: this is not UTF-8 or UTF-16; save it as UTF-8") from None


def events(text: str) -> Iterator[Any]:
    text, parsed = _for_libyaml(text), 0
    data = text.encode(errors="surrogatepass")  # the parser then refuses half a character
    event: Any
    try:
        for event in yaml.parse(data, Loader=_LOADER):
            plain = isinstance(event, yaml.ScalarEvent) and not event.style
            if plain and _MEANT_AS_SPACE.search(event.value):
                raise PlanError(_no_break_space(text, event.start_mark.line))
            parsed = event.end_mark.line
            yield event
    except yaml.MarkedYAMLError as error:
        raise PlanError(_explain(error, text, parsed)) from None
    except yaml.reader.ReaderError as error:
        line = data[: error.position].count(b"\n") + 1
        raise PlanError(f"line {line}: a control character, which YAML does not allow") from None


def _for_libyaml(text: str) -> str:
    """Four forms with one meaning that the parser would refuse. Values and lines stay the same.

    They are a code fence around the whole file, a byte order mark at the start of a document,
    JSON's way to write an emoji as two escapes, and tabs in JSON.
    """
    text = _DOCUMENT_MARK.sub(r"\1", text.removeprefix("\ufeff"))
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1] + fenced[2]
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    text = text.replace("\t", " ")  # in JSON, a tab can only be between values
    return _ESCAPES.sub(lambda found: json.loads(f'"{found[1]}"') if found[1] else found[0], text)


def _no_break_space(text: str, start: int) -> str:
    """An unquoted value can run over several lines, from the line `start` on."""
    lines = enumerate(text.splitlines()[start:], start + 1)
    return f"line {next(number for number, line in lines if chr(0xA0) in line)}: {_NO_BREAK}"


def _explain(error: yaml.MarkedYAMLError, text: str, parsed: int) -> str:
    """`parsed` is the line, from 0, up to which the parser had understood the file."""
    lines = text.splitlines() or [""]
    at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    for number, line in enumerate(lines[: at + 1], 1):
        if re.match(r"\s*/[/*]", line):
            return f"line {number}: a comment starts with #, in JSON too"
    if re.match(r" *\t", lines[at]) and not text.lstrip().startswith(("{", "[")):
        return f"line {at + 1}: a tab in the indentation; YAML is indented with spaces"
    for index in range(min(parsed, at), at + 1):
        bare = re.sub(r"""".*?"|'.*?'|(^| )#.*""", "''", lines[index])
        for pattern, cause in _COMMON_MISTAKES:
            if pattern.search(bare):
                return f"line {index + 1}: {cause}"
    cause = f"not valid YAML or JSON: {error.problem}"
    if error.context_mark and error.context_mark.line < at:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return f"line {at + 1}: {cause}"
