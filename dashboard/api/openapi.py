"""Describe the API to drf-spectacular. This module is imported only when the schema is requested.

drf-spectacular then runs the hooks in `openapi_hooks`, which `SPECTACULAR_SETTINGS` names.
"""

# Much of drf-spectacular has no annotations.
# mypy: allow-untyped-calls

from inspect import getdoc
from typing import Any, cast

from drf_spectacular.extensions import OpenApiAuthenticationExtension, OpenApiSerializerExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, inline_serializer
from rest_framework import serializers

from dashboard.api import plan_schema
from dashboard.api.auth import ACTS_FOR, BearerTokenAuthentication
from dashboard.api.errors import ErrorSerializer
from dashboard.api.operations import Operation
from dashboard.api.plan_schema import Schema
from dashboard.api.request_serializers import EmptySerializer

_ERRORS = {
    400: "Bad input",
    401: "No valid token",
    403: "The role is too low",
    404: "The object does not exist, or belongs to another team",
    409: "The current state, in Rolloutweb or in the cluster, does not allow the call",
    429: "Too many attempts",
    500: "The server failed",
    503: "The server cannot use its database",
}
_ROLE_NOTES = {"viewer": "", "operator": "Only for an operator."}
# A component is named after its serializer. These were published under other names, which must
# stay because generated clients use them as type names.
_PUBLISHED_NAMES = {
    "AccessLossOptionsSerializer": "Insisting",
    "ChangeHoldSerializer": "HoldChange",
    "ChangeUserSerializer": "UserChange",
    "ClusterContactSerializer": "Contact",
    "CommentSerializer": "Commented",
    "ConfirmEffectsSerializer": "Expecting",
    "DecisionSerializer": "Decided",
    "EmptySerializer": "Input",
    "GateDecisionSerializer": "AtGate",
    "OverrideSerializer": "Overriding",
    "ReasonSerializer": "Reasoned",
    "ReleaseAgainSerializer": "Again",
}


def generate() -> Schema:
    return cast(Schema, SchemaGenerator().get_schema(public=True))


class BearerTokenScheme(OpenApiAuthenticationExtension):
    target_class = BearerTokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> Schema:
        return {"type": "http", "scheme": "bearer"}


class EmptyBodyExtension(OpenApiSerializerExtension):
    """Without this, drf-spectacular leaves out a request body that has no fields."""

    target_class = EmptySerializer

    def map_serializer(self, auto_schema: AutoSchema, direction: str) -> Schema:
        return {"type": "object", "description": getdoc(self.target), "additionalProperties": False}


class OperationSchema(AutoSchema):
    """Describes a handler from its `@Operation` and its docstring."""

    def get_operation(
        self, path: str, path_regex: str, path_prefix: str, method: str, registry: Any
    ) -> Schema | None:
        self.handler = getattr(self.view, method.lower())
        self.operation: Operation = self.handler.operation
        # drf-spectacular describes no body for DELETE, but some of ours take a comment.
        if method == "DELETE" and self.operation.body:
            method = "POST"
        return super().get_operation(path, path_regex, path_prefix, method, registry)

    def get_operation_id(self) -> str:
        return self.operation.id

    def get_summary(self) -> str:
        return self.operation.summary

    def get_description(self) -> str:  # type: ignore[override]
        role = self.operation.role
        note = _ROLE_NOTES.get(role, f"Needs the role `{role}`.")
        return " ".join(f"{getdoc(self.handler) or ''} {note}".split())

    def get_serializer_name(self, serializer: Any, direction: str) -> str:
        name = type(serializer).__name__
        return _PUBLISHED_NAMES.get(name, name.removesuffix("Serializer"))

    def get_override_parameters(self) -> list[Any]:
        operation, headers = self.operation, dict(self.operation.headers)
        if self.method != "GET":
            headers[ACTS_FOR] = "For a CI account: the user name of the person that it acts for."
        return [
            *([operation.query] if operation.query else []),
            *(OpenApiParameter(name, str, "header", description=s) for name, s in headers.items()),
            *(
                OpenApiParameter(name, str, "header", description=s, response=[operation.status])
                for name, s in operation.response_headers.items()
            ),
        ]

    def get_request_serializer(self) -> Any:
        return self.operation.body

    def get_response_serializers(self) -> Any:
        return self._success_responses() | self._error_responses()

    def _success_responses(self) -> dict[object, OpenApiResponse]:
        operation = self.operation
        if operation.files:
            return {
                (operation.status, media_type): OpenApiResponse(
                    plan_schema.ref(component) if component else {"type": "string"}, "The file"
                )
                for media_type, component in operation.files.items()
            }
        serializer = self._page_serializer() if operation.paginated else operation.response
        responses: dict[object, OpenApiResponse] = {
            operation.status: OpenApiResponse(serializer, "Done")
        }
        if dry_run := operation.dry_run_response:
            responses[200] = OpenApiResponse(dry_run, "A dry run: nothing was done")
        return responses

    def _error_responses(self) -> dict[object, OpenApiResponse]:
        statuses = {400, 401, 403, 500, 503, *self.operation.error_statuses}
        if self.method != "GET":
            statuses |= {404, 409}
        elif "{" in self.path:
            statuses.add(404)
        return {each: OpenApiResponse(ErrorSerializer, _ERRORS[each]) for each in sorted(statuses)}

    def _page_serializer(self) -> Any:
        row = self.operation.response
        assert row
        name = self.get_serializer_name(row(), "response").removesuffix("Row")
        next_url = serializers.URLField(allow_null=True, help_text="The next page.")
        return inline_serializer(f"{name}Page", {"results": row(many=True), "next": next_url})
