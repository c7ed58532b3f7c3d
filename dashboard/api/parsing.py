"""Read a request's query and JSON body, and refuse a body that is ambiguous or cannot be stored.

This replaces DRF's `JSONParser` and `request.data`. They take a chunked body for an empty one, keep
the last of two equal keys, fail with a 500 on deep nesting, and refuse the content type that
`curl -d` sends.
"""

import json
from typing import Any, NoReturn

from django.core.exceptions import RequestDataTooBig
from rest_framework.request import Request

from dashboard.models.text import storable
from dashboard.plans.field import Field
from dashboard.services.common.errors import BadInput

_MAX_DEPTH = 32


def read_query(request: Request) -> dict[str, Any]:
    """A repeated parameter becomes one value with commas."""
    return {key: ",".join(values) for key, values in request.query_params.lists()}


def read_body(request: Request) -> dict[str, Any]:
    """The body as JSON, whatever the content type says. An empty body is an empty object."""
    try:
        text = request.body.strip() or b"{}"
        body = json.loads(
            text, object_pairs_hook=_refuse_repeated_keys, parse_constant=_refuse_constant
        )
    except RequestDataTooBig:
        raise BadInput("too_large", "The body is too large") from None
    except json.JSONDecodeError as error:
        raise BadInput("bad_json", f"The body is not valid JSON: {error}") from None
    except UnicodeDecodeError:
        raise BadInput("bad_json", "The body is not UTF-8 text") from None
    except ValueError:
        raise BadInput("bad_json", "The body has a number with too many digits") from None
    except RecursionError:
        raise BadInput("bad_json", "The body is nested too deeply") from None
    if not isinstance(body, dict):
        raise BadInput("bad_json", f"The body must be a JSON object, not {Field(body).shown}")
    _require_storable(body)
    return body


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise BadInput("bad_json", f"The body has the key {Field(key).shown} twice")
        found[key] = value
    return found


def _refuse_constant(word: str) -> NoReturn:
    raise BadInput("bad_json", f"The body is not valid JSON: {word} is not a number")


def _require_storable(value: object, depth: int = 0) -> None:
    if depth > _MAX_DEPTH:
        raise BadInput("bad_json", "The body is nested too deeply")
    if isinstance(value, str) and storable(value) != value:
        raise BadInput("bad_json", "A string in the body has a NUL or a broken character")
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            _require_storable(item, depth + 1)
