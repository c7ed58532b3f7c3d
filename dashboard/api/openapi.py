"""Describe the operations to drf-spectacular. Nothing imports this before the schema is wanted."""

# Much of drf-spectacular has no annotations.
# mypy: allow-untyped-calls

from inspect import getdoc
from typing import Any, cast

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import append_meta, resolve_type_hint
from drf_spectacular.settings import patched_settings
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, inline_serializer
from rest_framework import serializers

from dashboard.api import plan_schema
from dashboard.api.auth import ACTS_FOR, BearerToken
from dashboard.api.errors import Error
from dashboard.api.operations import Operation
from dashboard.api.shapes import Derived, Json

Schema = dict[str, Any]

_INTRODUCTION = """
Send a token from `rolloutweb token create NAME`, or from Settings, as `Authorization: Bearer
TOKEN`. It acts with its user's roles and sees only that user's teams. **Try it out** makes real
calls.

- Every route ends with a slash. An unknown field or filter is refused; a null counts as left out.
- Answers may gain fields, states and error codes, so tolerate those that you do not know.
- A list is newest first. Follow its `next` until that is null.
- Every failure is `{"error": {"code": ..., "message": ...}}`.
"""
_REFUSALS = {
    400: "Bad input",
    401: "No valid token",
    403: "The role is too low",
    404: "Absent, or another team's",
    409: "Wrong state, here or in the cluster",
    429: "Too many attempts",
    500: "The server failed",
    503: "The server cannot use its database",
}
_ROLES = {"viewer": "", "operator": "Only for an operator."}
_TAGS = {
    "releases": "Start a release, follow it, and decide on its batches",
    "workloads": "What the watcher has found",
    "holds": "Gate changes that arrive from kubectl, Helm or GitOps",
    "plans": "A team's saved plans",
    "environments": "Namespaces of a team, with their policy and their report of changes",
    "freezes": "Times in which releases do not move forward",
    "emergencies": "Rules set aside, and their reviews",
    "audit": "Who decided what",
    "channels": "Notifications",
    "me": "Your own account",
    "status": "Whether the installation is at work",
    "tokens": "API tokens",
    "teams": "Teams and their members",
    "users": "Accounts",
    "clusters": "Connections to API servers",
}
# Limits and defaults that a model puts on a field say nothing useful about an answer.
_ONLY_FOR_INPUT = ("readOnly", "default", "minimum", "maximum", "maxLength", "title")


def generate() -> Schema:
    options = {
        "TITLE": "Rolloutweb API",
        "VERSION": "1",
        "DESCRIPTION": _INTRODUCTION.strip(),
        "OAS_VERSION": "3.1.0",
        "SCHEMA_PATH_PREFIX": "/api/v1",
        "TAGS": [{"name": name, "description": text} for name, text in _TAGS.items()],
        "COMPONENT_SPLIT_REQUEST": True,
        "COMPONENT_SPLIT_PATCH": False,
        "APPEND_COMPONENTS": {"schemas": plan_schema.COMPONENTS},
        "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
        "POSTPROCESSING_HOOKS": [],
        "SORT_OPERATIONS": False,
        "SORT_OPERATION_PARAMETERS": False,
    }
    with patched_settings(options):
        return cast(Schema, SchemaGenerator().get_schema(public=True))


class Bearer(OpenApiAuthenticationExtension):
    target_class = BearerToken
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> Schema:
        return {"type": "http", "scheme": "bearer"}


class Inspector(AutoSchema):
    def get_operation(
        self, path: str, path_regex: str, path_prefix: str, method: str, registry: Any
    ) -> Schema | None:
        self.handler = getattr(self.view, method.lower())
        self.operation: Operation = self.handler.operation
        return super().get_operation(path, path_regex, path_prefix, method, registry)

    def get_operation_id(self) -> str:
        return self.operation.id

    def get_summary(self) -> str:
        return self.operation.summary

    def get_description(self) -> str:  # type: ignore[override]
        role = self.operation.role
        needs = _ROLES.get(role, f"Needs the role `{role}`.")
        return " ".join(f"{getdoc(self.handler) or ''} {needs}".split())

    def get_serializer_name(self, serializer: Any, direction: str) -> str:
        return type(serializer).__name__.removesuffix("Shape")

    def get_override_parameters(self) -> list[Any]:
        operation, headers = self.operation, dict(self.operation.headers)
        if self.method != "GET":
            headers[ACTS_FOR] = "For a CI account: the user name of the person that it acts for."
        return [
            *([operation.query] if operation.query().fields else []),
            *(OpenApiParameter(name, str, "header", description=s) for name, s in headers.items()),
            *(
                OpenApiParameter(name, str, "header", description=s, response=[operation.status])
                for name, s in operation.answer_headers.items()
            ),
        ]

    def get_request_serializer(self) -> Any:
        return self.operation.body

    def get_response_serializers(self) -> Any:
        operation, statuses = self.operation, {400, 401, 403, 500, 503, *self.operation.refusals}
        if self.method != "GET":
            statuses |= {404, 409}
        elif "{" in self.path:
            statuses.add(404)
        files: dict[object, OpenApiResponse] = {
            (operation.status, media): OpenApiResponse(
                plan_schema.ref(name) if name else {"type": "string"}, "The file"
            )
            for media, name in operation.files.items()
        }
        done = files or {operation.status: OpenApiResponse(self._answer(), "Done")}
        if operation.dry_run:
            done[200] = OpenApiResponse(operation.dry_run, "A dry run: nothing was done")
        refused = {status: OpenApiResponse(Error, _REFUSALS[status]) for status in sorted(statuses)}
        return dict([*done.items(), *refused.items()])

    def _answer(self) -> Any:
        shape = self.operation.answer
        if shape is None or not self.operation.paged:
            return shape
        following = serializers.URLField(allow_null=True, help_text="The next page.")
        name = self.get_serializer_name(shape(), "response").removesuffix("Row")
        return inline_serializer(f"{name}Page", {"results": shape(many=True), "next": following})

    def _get_request_body(self, direction: str = "request") -> Any:
        # drf-spectacular describes no body for DELETE, and ours can carry a comment.
        method, self.method = self.method, "POST"
        try:
            return super()._get_request_body(direction)
        finally:
            self.method = method

    def _map_basic_serializer(self, serializer: Any, direction: str) -> Schema:
        schema: Schema = super()._map_basic_serializer(serializer, direction)
        # An inherited docstring is about the code, not about this shape.
        schema.pop("description", None)
        if own := type(serializer).__doc__:
            schema["description"] = " ".join(own.split())
        if direction == "request":
            return schema | {"additionalProperties": False}
        for each in schema["properties"].values():
            for key in _ONLY_FOR_INPUT:
                each.pop(key, None)
        return schema | {"required": list(schema["properties"])}

    def _map_serializer_field(self, field: Any, direction: str, *more: Any, **named: Any) -> Schema:
        meta = self._get_serializer_field_meta(field, direction)
        if isinstance(field, Derived):
            return append_meta(self._map_serializer_field(field.child, direction), meta)
        if isinstance(field, Json):
            hint = field.hint
            found = plan_schema.ref(hint) if isinstance(hint, str) else resolve_type_hint(hint)
            return append_meta(found, meta)
        if isinstance(field, serializers.ChoiceField):
            return append_meta(*_choices(list(field.choices), direction, meta))
        schema: Schema = super()._map_serializer_field(field, direction, *more, **named)
        if schema.get("default") == "":
            del schema["default"]  # it stands for "left out", and cannot be sent
        return schema


def _choices(known: list[str], direction: str, meta: Schema) -> tuple[Schema, Schema]:
    if direction == "request":
        return {"type": "string", "enum": known}, meta
    # Not `enum`: a generated client would then fail on a state that is added later.
    listed = f"So far: {', '.join(f'`{each}`' for each in known)}."
    description = f"{meta.get('description', '')} {listed}".strip()
    return {"type": "string", "x-extensible-enum": known}, meta | {"description": description}
