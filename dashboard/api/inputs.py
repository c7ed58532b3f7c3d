"""Read requests strictly: what is misspelt or ambiguous is refused, not guessed at or dropped."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NoReturn, TypeVar

from django.core.exceptions import RequestDataTooBig
from django.db.models import Model, Q, QuerySet
from rest_framework import serializers
from rest_framework.request import Request

from dashboard.api.shapes import Json
from dashboard.kube.workloads import KINDS
from dashboard.models.text import storable
from dashboard.plans.field import Field, suggest
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput
from dashboard.services.common.names import known_kind
from dashboard.services.workloads.inspection import Target

Row = TypeVar("Row", bound=Model)

MAX_ID = 2**63 - 1
PAGE_SIZE, MAX_LIMIT = 50, 500


class Input(serializers.Serializer[Any]):
    """A body or a query. A null counts as left out."""

    def to_internal_value(self, data: dict[str, Any]) -> Any:
        for key in data:
            if key not in self.fields:
                hint = suggest(key, list(self.fields))
                raise BadInput("unknown_field", f"Unknown field {Field(key).shown}; {hint}")
        return super().to_internal_value({k: v for k, v in data.items() if v is not None})

    @classmethod
    def check(cls, data: dict[str, Any]) -> dict[str, Any]:
        serializer = cls(data=data)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)


class KindField(serializers.CharField):
    """Any of kubectl's spellings, as the kind's own name."""

    def __init__(self, **options: Any) -> None:
        spellings = f"{', '.join(KINDS)}, or kubectl's spellings, such as `deploy` and `sts`."
        super().__init__(help_text=spellings, **options)

    def to_internal_value(self, data: Any) -> str:
        return known_kind(super().to_internal_value(data)[:100]).name


class Several(serializers.ListField):
    """In a query: with commas between them, or the parameter repeated."""

    def to_internal_value(self, data: Any) -> list[Any]:
        return super().to_internal_value(data.split(","))


class Choice(serializers.ChoiceField):
    def __init__(self, known: Sequence[str], code: str = "bad_input", **options: Any) -> None:
        self.code = code
        super().__init__(known, **options)

    def fail(self, key: str, **values: Any) -> NoReturn:
        name = self.field_name or self.parent.field_name
        raise BadInput(self.code, f"{name}: Use one of {', '.join(self.choices)}.")


def number(**options: Any) -> serializers.IntegerField:
    """One that a database column can be compared with."""
    return serializers.IntegerField(min_value=0, max_value=MAX_ID, **options)


def optional(description: str | None = None) -> serializers.CharField:
    return serializers.CharField(required=False, help_text=description)


def search(description: str) -> serializers.CharField:
    return serializers.CharField(required=False, max_length=200, help_text=description)


class Commented(Input):
    comment = serializers.CharField(
        max_length=2000, allow_blank=True, default="", help_text="Kept in the audit history."
    )


class Targeted(Commented):
    cluster = serializers.CharField(max_length=63)
    namespace = serializers.CharField(max_length=63)
    kind = KindField()
    name = serializers.CharField(max_length=253)
    plan = Json("PlanOrName")


class Period(Input):
    since = serializers.DateTimeField(required=False, help_text="At this time or later.")
    until = serializers.DateTimeField(required=False, help_text="Before this time.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "since" in attrs and "until" in attrs and attrs["since"] >= attrs["until"]:
            raise BadInput("period", "The period ends before it begins")
        return attrs


class Paged(Input):
    """Each further field is a filter on the model's field of that name, or as `lookups` says."""

    lookups: ClassVar[Mapping[str, str | Callable[[Actor, Any], Q]]] = {}

    cursor = optional("As it is in `next`.")
    limit = serializers.IntegerField(
        min_value=1, default=PAGE_SIZE, help_text=f"Rows in a page; at most {MAX_LIMIT} are given."
    )

    @classmethod
    def narrow(cls, rows: QuerySet[Row], query: Mapping[str, Any], actor: Actor) -> QuerySet[Row]:
        for name, value in query.items():
            if name not in ("cursor", "limit"):
                how = cls.lookups.get(name, name)
                rows = rows.filter(Q((how, value)) if isinstance(how, str) else how(actor, value))
        return rows


class ByName(Paged):
    name = optional()


class ByTeamAndName(ByName):
    lookups = {"team": "team__name"}

    team = optional()


class ByWorkload(ByName):
    cluster = optional()
    namespace = optional()
    kind = KindField(required=False)


def target_of(body: dict[str, Any]) -> Target:
    return Target(body["cluster"], body["namespace"], body["kind"], body["name"])


def read_query(request: Request) -> dict[str, Any]:
    return {key: ",".join(values) for key, values in request.query_params.lists()}


def read_body(request: Request) -> dict[str, Any]:
    """JSON, whatever the content type says. DRF's own parsing takes a chunked body for empty."""
    try:
        text = request.body.strip() or b"{}"
        body = json.loads(text, object_pairs_hook=_unique, parse_constant=_no_constant)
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
    _check_values(body)
    return body


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise BadInput("bad_json", f"The body has the key {Field(key).shown} twice")
        found[key] = value
    return found


def _no_constant(word: str) -> NoReturn:
    raise BadInput("bad_json", f"The body is not valid JSON: {word} is not a number")


def _check_values(value: object, depth: int = 0) -> None:
    if depth > 32:
        raise BadInput("bad_json", "The body is nested too deeply")
    if isinstance(value, str) and storable(value) != value:
        raise BadInput("bad_json", "A text in the body has a NUL or a broken character")
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            _check_values(item, depth + 1)
