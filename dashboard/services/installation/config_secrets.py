"""Read a secret of the configuration file. No error quotes it, even if it is in the wrong place."""

import os
import re
from collections.abc import Collection, Mapping

from dashboard.plans.field import Field
from dashboard.plans.plan import PlanError
from dashboard.plans.yaml_events import as_text

MAX_BYTES = 64_000


def read(field: Field) -> str:
    """Text, or `{env: NAME}` or `{file: PATH}`, which keep the secret out of the file."""
    match field.value:
        case {"env": str(name), **rest} if not rest:
            return _from_variable(field, name)
        case {"file": str(path), **rest} if not rest:
            return _from_file(field, path)
    if not isinstance(field.value, str) or not field.value:
        field.refuse("expected text, {env: NAME} or {file: PATH}")
    return field.value


def only(entry: Field, keys: Collection[str], expected: str) -> None:
    """As `Field.only`, for an entry that has secrets."""
    if not isinstance(entry.value, Mapping):
        entry.refuse(expected)
    for key in entry.value:
        # Inside braces, YAML reads what follows a comma in an address as another key.
        if not re.fullmatch(r"[A-Za-z_ -]{1,20}", key):
            place = Field(None, entry.path, entry[key].line)
            place.refuse(f"unknown key; use one of {', '.join(keys)}, and quote each address")
    entry.only(keys)


def _from_variable(field: Field, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", name):
        field.refuse("`env` takes the name of a variable, without $, and not its value")
    return os.environ.get(name) or field.refuse(f"the variable {name} is not set")


def _from_file(field: Field, path: str) -> str:
    if "://" in path or not path.isprintable() or not path:
        field.refuse("`file` takes the path of a file that holds the value")
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        field.refuse(f"cannot read {os.path.abspath(path)}: {error.strerror}")
    if len(content) > MAX_BYTES:
        field.refuse(f"{path} is over the limit of {MAX_BYTES // 1000} kB")
    try:
        text = as_text(content)
    except PlanError:
        field.refuse(f"{path} is not a text file in UTF-8")
    return text.rstrip("\r\n") or field.refuse(f"{path} is empty")
