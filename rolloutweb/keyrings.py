"""The installation's keys: from the environment or files, or else `keys.json`, made on first use.

A ring maps ids to keys. Its first key signs or encrypts; all of them read.
"""

import hashlib
import json
import logging
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from rolloutweb.serving import CannotServe

Keys = dict[str, dict[str, str]]
FILE = "keys.json"
VARIABLES = {
    "secret": "ROLLOUTWEB_SECRET_KEY",
    "audit": "ROLLOUTWEB_AUDIT_KEYS",
    "credentials": "ROLLOUTWEB_CREDENTIAL_KEYS",
}
MIN_KEY_LENGTH = 32
log = logging.getLogger(__name__)


def generate() -> Keys:
    return {
        "secret": _unnamed(secrets.token_urlsafe(50)),
        "audit": {secrets.token_hex(4): secrets.token_urlsafe(32)},
        "credentials": {secrets.token_hex(4): secrets.token_urlsafe(32)},
    }


def joined(first: Keys, second: Keys) -> Keys:
    """The keys of both, with those of `first` in use."""
    return {ring: first[ring] | second[ring] | first[ring] for ring in VARIABLES}


def as_variables(keys: Keys) -> dict[str, str]:
    return {
        name: ",".join(key if ring == "secret" else f"{i}:{key}" for i, key in keys[ring].items())
        for ring, name in VARIABLES.items()
    }


def from_outside() -> Keys | None:
    texts = {name: _given(name) for name in VARIABLES.values()}
    missing = [name for name, text in texts.items() if text is None]
    if len(missing) == len(texts):
        return None
    if missing:
        raise CannotServe(
            f"Set all the key variables or none of them: set {' and '.join(missing)} too. "
            "`rolloutweb keys generate` prints a set."
        )
    return {ring: _parse(ring, name, texts[name] or "") for ring, name in VARIABLES.items()}


def load(directory: Path) -> Mapping[str, Mapping[str, str]]:
    if outside := from_outside():
        return outside
    path = directory / FILE
    if not path.exists():
        # A hard link is created atomically. If two processes start together, only one succeeds.
        with _draft(path, generate()) as draft, suppress(FileExistsError):
            os.link(draft, path)
    return {ring: _ReloadingRing(path, ring) for ring in VARIABLES}


def read(path: Path) -> Keys:
    try:
        return decode(path.read_bytes())
    except ValueError as error:
        raise CannotServe(f"{path} is damaged: {error}. Restore it from a backup.") from None


def replace(path: Path, keys: Keys) -> None:
    with _draft(path, keys) as draft:
        os.replace(draft, path)
    # The database is about to depend on this file, also after a power cut.
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def encode(keys: Keys) -> str:
    return json.dumps({"version": 1, **keys}, indent=2)


def decode(text: bytes) -> Keys:
    try:
        stored = json.loads(text.decode("utf-8-sig"))
    except UnicodeDecodeError:
        # Its own message would show a byte of a key.
        raise ValueError("it is not UTF-8 text") from None
    if not isinstance(stored, dict) or stored.get("version") != 1:
        raise ValueError("it is not a key file of version 1")
    if isinstance(stored.get("secret"), str):
        stored["secret"] = _unnamed(stored["secret"])
    for name in VARIABLES:
        ring = stored.get(name)
        if not (ring and isinstance(ring, dict) and all(isinstance(k, str) for k in ring.values())):
            raise ValueError(f"it has no {name} keys")
    return {ring: stored[ring] for ring in VARIABLES}


class _ReloadingRing(Mapping[str, str]):
    """Reads the key file again after a rotation, so that running processes need no restart."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        self._version = self._file_version()
        self._keys = read(path)[name]

    def __getitem__(self, key_id: str) -> str:
        return self._current()[key_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current())

    def __len__(self) -> int:
        return len(self._current())

    def _file_version(self) -> tuple[int, int, int]:
        status = self._path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _current(self) -> dict[str, str]:
        with suppress(OSError, CannotServe):
            if (version := self._file_version()) != self._version:
                keys = read(self._path)[self._name]
                if next(iter(self._keys.items())) in keys.items():
                    self._keys = keys
                else:
                    log.warning("%s lacks the %s key in use, so it is ignored", FILE, self._name)
                self._version = version
        return self._keys


@contextmanager
def _draft(path: Path, keys: Keys) -> Iterator[Path]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / FILE
        draft.touch(mode=0o600)
        with draft.open("w") as file:
            file.write(encode(keys))
            file.flush()
            os.fsync(file.fileno())
        yield draft


def _given(name: str) -> str | None:
    value, path = os.environ.get(name), os.environ.get(f"{name}_FILE")
    if value and path:
        raise CannotServe(f"Both {name} and {name}_FILE are set. Keep one.")
    try:
        return Path(path).read_text(encoding="utf-8-sig") if path else value or None
    except OSError as error:
        raise CannotServe(f"{name}_FILE: cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CannotServe(f"{name}_FILE: {path} is not UTF-8 text.") from None


def _parse(ring: str, name: str, text: str) -> dict[str, str]:
    """No message here may show any part of a key."""
    keys: dict[str, str] = {}
    for number, entry in enumerate(re.findall(r"[^\s,]+", text), 1):
        named = re.fullmatch(r"([\w-]{1,32}):(.+)", entry, re.ASCII) if ring != "secret" else None
        key = named[2] if named else entry
        if len(key) < MIN_KEY_LENGTH or not (key.isascii() and key.isprintable()):
            raise CannotServe(
                f"{name}: key {number} is not text of at least {MIN_KEY_LENGTH} characters. "
                "`rolloutweb keys generate` prints a set."
            )
        if named and named[1] in keys:
            raise CannotServe(f"{name}: key {number} has the same id as an earlier key.")
        keys |= {named[1]: key} if named else _unnamed(key)
    if not keys:
        raise CannotServe(f"{name} contains no key.")
    return keys


def _unnamed(key: str) -> dict[str, str]:
    return {hashlib.sha256(f"id:{key}".encode()).hexdigest()[:8]: key}
