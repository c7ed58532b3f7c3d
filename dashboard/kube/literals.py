"""Find a pod's own env values and arguments in a message, however the message quotes them.

Go, JSON, YAML, shells and URLs each quote in their own way, and often one inside another. So the
value and the message are both "squeezed" before they are compared: escapes are undone, and quotes,
commas and white space are removed.
"""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from dashboard.kube import masking
from dashboard.kube.resources import Json, dig

# Shorter secrets are hidden only as whole words. Otherwise a value of "1" would mask every digit 1.
_WHOLE_WORD_BELOW = 6
# Any part of a secret that is this long is hidden too, since Kubernetes truncates messages.
_PART = 12
_DISTINCT = 8  # a shorter word or number may be in a message by chance
_NAMES = {"name", "namespace", "image", "nodeName", "secretName", "claimName", "mountPath", "key"}
_ESCAPE = re.compile(
    r"(?:(?:\\|%5C){1,16}u[0-9a-fA-F]{4}){1,64}"
    r"|(?:\\|%5C){1,16}(?:x[0-9a-fA-F]{2}|U000[0-9a-fA-F]{5}|[abfnrtv])"
    r"|%5C|(?:%(?!5C)(?:25)?[0-9a-fA-F]{2})+|&(?:amp|lt|gt|quot|#\d{1,6}|#x[0-9a-fA-F]{1,5});"
)
_QUOTING = re.compile(r"""[\s\\"'`,+\x00-\x1f]""")

Span = tuple[int, int]


@dataclass(frozen=True)
class _Value:
    text: str  # squeezed, like all text in `_Value` and `Literals`
    before: tuple[str, ...] = ()  # its name or the previous argument, as a message may write it


@dataclass(frozen=True)
class Literals:
    secrets: frozenset[str]  # what the diff masks
    values: frozenset[_Value]  # every env value and argument
    names: frozenset[str]  # of images, containers and so on, which anyone may see

    @staticmethod
    def of(objects: Iterable[Json]) -> "Literals":
        """Collect the literals of pods, templates, workloads, or patches of them."""
        secrets: set[str] = set()
        values: set[_Value] = set()
        names: set[str] = set()
        for section in _sections([*objects]):
            names.update(v for k, v in section.items() if k in _NAMES and isinstance(v, str))
            for found, plain in _literals_in(section):
                secrets.update(found)
                values.update(plain)
        return Literals(frozenset(secrets), frozenset(values), frozenset(names))

    def hidden_in(self, message: str) -> str:
        squeezed = _squeeze(message)
        values = [value for value in self.values if value.text in squeezed]
        parts = {squeezed[i : i + _PART] for i in range(len(squeezed) - _PART + 1)}
        long = "\n".join(secret for secret in self.secrets if len(secret) > _PART)
        secrets = {part for part in parts if part in long}
        secrets |= {secret for secret in self.secrets if secret in squeezed}
        if not (secrets or values):
            return message
        text = _Message(message, self.names)
        return text.without([*text.secrets(secrets), *text.values(values)])


class _Message:
    """A message to mask. Spans are positions in its squeezed form."""

    def __init__(self, original: str, names: Iterable[str]) -> None:
        self._original = original
        kept = [each for each in _characters(original) if not _QUOTING.match(each[0])]
        self._squeezed = "".join(character for character, _ in kept)
        self._places = [place for _, place in kept]
        spans = (span for name in sorted(filter(None, names), key=len) for span in self._find(name))
        self._longest_name_at = {i: span for span in spans for i in range(*span)}

    def secrets(self, secrets: Iterable[str]) -> Iterator[Span]:
        for secret in secrets:
            for span in self._find(secret):
                # Masking part of a public name, such as an image's, would reveal the secret.
                in_name = self._name_around(span) not in (None, span)
                if not in_name and (len(secret) >= _WHOLE_WORD_BELOW or self._is_word(span)):
                    yield span

    def values(self, values: Iterable[_Value]) -> Iterator[Span]:
        for value in values:
            text = value.text
            common = len(text) < 4 or (len(text) < _DISTINCT and (text.isalpha() or text.isdigit()))
            for span in self._find(text):
                named = self._squeezed.endswith(value.before, 0, span[0])
                alone = (not common or self._is_quoted(span)) and not self._name_around(span)
                if (named or alone) and self._is_word(span):
                    yield span

    def without(self, spans: Iterable[Span]) -> str:
        parts: list[str] = []
        done = 0
        for start, end in sorted(map(self._place, spans)):
            if start > done or not parts:
                parts += [self._original[done:start], masking.MASK]
            done = max(done, end)
        return "".join([*parts, self._original[done:]])

    def _find(self, text: str) -> Iterator[Span]:
        start = -1
        while (start := self._squeezed.find(text, start + 1)) >= 0:
            yield start, start + len(text)

    def _place(self, span: Span) -> Span:
        return self._places[span[0]][0], self._places[span[1] - 1][1]

    def _name_around(self, span: Span) -> Span | None:
        name = self._longest_name_at.get(span[0])
        return name if name and span[1] <= name[1] else None

    def _is_word(self, span: Span) -> bool:
        return not any(
            0 < edge < len(self._squeezed)
            and self._places[edge - 1][1] == self._places[edge][0]
            and self._squeezed[edge - 1 : edge + 1].isalnum()
            for edge in span
        )

    def _is_quoted(self, span: Span) -> bool:
        start, end = self._place(span)
        opened = self._original.endswith(('"', "'"), 0, start)
        return opened and self._original.startswith(('"', "'", "\\"), end)


def _squeeze(text: str) -> str:
    return _QUOTING.sub("", _ESCAPE.sub(lambda found: _unescaped(found[0]), text))


def _characters(text: str) -> Iterator[tuple[str, Span]]:
    """Yield each character with escapes undone, and its position in the text."""
    done = 0
    for found in _ESCAPE.finditer(text):
        yield from ((text[i], (i, i + 1)) for i in range(done, found.start()))
        yield from ((character, found.span()) for character in _unescaped(found[0]))
        done = found.end()
    yield from ((text[i], (i, i + 1)) for i in range(done, len(text)))


def _unescaped(escape: str) -> str:
    escape = escape.replace("%5C", "\\")  # in a URL, a backslash is itself escaped
    if escape[0] == "%":
        return unquote(unquote(escape))
    if escape[0] == "&":
        return html.unescape(escape)
    characters = "".join(chr(int(code, 16)) for code in re.findall(r"[uUx](\w+)", escape))
    # JSON writes some characters as surrogate pairs.
    return characters.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _sections(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = [item for key, item in value.items() if key not in ("status", "managedFields")]
    for item in value:
        if isinstance(item, dict | list):
            yield from _sections(item)


_Found = tuple[Iterable[str], Iterable[_Value]]


def _literals_in(section: Json) -> Iterator[_Found]:
    """Find the secrets by masking each field as `services.releases.diffs` does."""
    if isinstance(value := section.get("value"), str) and "name" in section:
        yield _variable(str(section["name"]), value)
    if "command" in section or "args" in section:
        yield _command(_words(section.get("command")), _words(section.get("args")))
    if "httpGet" in section and isinstance(path := dig(section, "httpGet.path"), str):
        yield _secrets(path, masking.text(path)), ()
    for values in (section.get(key) for key in masking.FREE_MAPS):
        for name, value in values.items() if isinstance(values, dict) else ():
            # Skip our annotations and kubectl's. They are long, and only repeat values that are
            # found above.
            if isinstance(value, str) and not name.startswith(("rolloutweb.io/", "kubectl.")):
                yield _variable(name, value)[0], ()


def _words(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else ()


@lru_cache(maxsize=4096)
def _variable(name: str, value: str) -> _Found:
    before = [f"{name}{joint}" for joint in ("", "=", ":", "value:", "Value:")]
    shown = masking.MASK if len(value) > masking.LONGEST else masking.named(name, value)
    return _secrets(value, shown), _values(value, before)


@lru_cache(maxsize=1024)
def _command(command: tuple[str, ...], args: tuple[str, ...]) -> _Found:
    words = [*command, *args]
    shown = [*masking.arguments(command), *masking.arguments(args, " ".join(command))]
    secrets = [found for pair in zip(words, shown, strict=True) for found in _secrets(*pair)]
    # Keep the program's name visible, so that "executable file not found" says which file.
    if command and (first := command[0].split(maxsplit=1)) and "=" not in first[0]:
        words[:1] = first
    else:
        words.insert(0, "")
    values = []
    for before, word in pairwise(words):
        values += _values(word, [before, f"{before}-", f"{before}]Args:[", f"{before}]args:["])
        if assigned := re.fullmatch(r"(-[\w.-]+)=(.+)", word, re.DOTALL):
            values += _values(assigned[2], [assigned[1], f"{assigned[1]}="])
    return secrets, values


def _values(value: str, before: Iterable[str]) -> list[_Value]:
    text = _squeeze(value)
    return [_Value(text, tuple(filter(None, map(_squeeze, before))))] if text else []


def _secrets(value: str, shown: str) -> list[str]:
    """The parts of `value` that are masked in `shown`, and each of their words."""
    if shown == value:
        return []
    first, *between, last = shown.split(masking.MASK)
    rest, hidden = value.removeprefix(first).removesuffix(last), []
    for kept in filter(None, between):
        piece, _, after = rest[1:].partition(kept)
        hidden.append(rest[:1] + piece)
        rest = after
    hidden.append(rest)
    words = [word for piece in hidden for word in re.findall(r"[^\s;&,'\"]{4,}", piece)]
    return [*filter(None, map(_squeeze, [*hidden, *words]))]
