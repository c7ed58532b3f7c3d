"""Checks: how a release's went, where an environment's are sent, and which it requires."""

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint, one
from dashboard.api.operations import Operation
from dashboard.api.shapes import Derived, Json, Mirror, field_for, word
from dashboard.engine.values import Verdict
from dashboard.models import EndpointKind, Environment
from dashboard.models.checks import CheckEndpoint
from dashboard.plans.check import CheckKind, When
from dashboard.services.checks import check_results, endpoint_tests, endpoints
from dashboard.services.common import access
from dashboard.services.common.access import Actor


def _credential(description: str | None = None) -> serializers.CharField:
    return serializers.CharField(
        default="", allow_blank=True, trim_whitespace=False, help_text=description
    )


def _expect() -> serializers.CharField:
    text = "The `expect` that you read. If it has changed since, the call is refused."
    return serializers.CharField(required=False, help_text=text)


class NewEndpoint(inputs.Input):
    """Neither the address nor a credential is ever shown again."""

    kind = inputs.Choice(EndpointKind.values, "kind")
    url = serializers.CharField()
    token = _credential("Sent as a bearer token.")
    username = _credential()
    password = _credential()
    headers = serializers.DictField(child=serializers.CharField(), default=dict)
    secret = _credential("To sign a hook's calls with: 24 to 64 bytes in base64.")
    expect = _expect()


class Removal(inputs.Input):
    force = serializers.BooleanField(
        default=False, help_text="Remove it although holds, open releases or saved plans use it."
    )


class NewRequiredChecks(inputs.Commented):
    checks = Json("Checks")
    expect = _expect()


class EndpointFilters(inputs.ByName):
    kind = inputs.Choice(EndpointKind.values, required=False)


class CheckResultShape(Mirror):
    """`batch` is the one whose gate it guards, or null after the last batch."""

    of = check_results.CheckResult

    kind = word(CheckKind)
    when = word(When)
    state = word(["pending", *Verdict])
    current = serializers.BooleanField(help_text="It counts for the next gate.")
    measuring = serializers.BooleanField(help_text="It is still at work, so a pass is not final.")


class CheckResults(serializers.Serializer[Any]):
    checks = CheckResultShape(many=True, help_text="Oldest first.")


class RequiredChecksShape(serializers.Serializer[Environment]):
    checks = Json("Checks")
    expect = Derived(serializers.CharField(), endpoints.version_of_required)


class CheckEndpointShape(serializers.ModelSerializer[CheckEndpoint]):
    hint = serializers.CharField(help_text="As much of the address as may be shown.")
    credentials = serializers.CharField(help_text="Which it has, in words.")
    test = Derived(field_for(endpoint_tests.EndpointTest | None), endpoint_tests.latest)
    expect = Derived(serializers.CharField(), endpoints.version_of)

    class Meta:
        model = CheckEndpoint
        fields = ["name", "kind", "hint", "credentials", "updated_at", "test", "expect"]


def _environment(actor: Actor, pk: int) -> Environment:
    return one(access.environments(actor), pk, "environment")


class Results(Endpoint):
    @Operation(
        "getChecks", "Show a release's checks and their measurements", "viewer", CheckResults
    )
    def get(self, request: Request, pk: int) -> Response:
        return self.answer({"checks": check_results.results(access.release(self.actor, pk))})


class Required(Endpoint):
    @Operation(
        "getRequiredChecks",
        "Show the checks that an environment requires",
        "viewer",
        RequiredChecksShape,
    )
    def get(self, request: Request, pk: int) -> Response:
        return self.answer(_environment(self.actor, pk))

    @Operation(
        "requireChecks",
        "Replace the checks that an environment requires",
        "admin",
        RequiredChecksShape,
        body=NewRequiredChecks,
    )
    def put(self, request: Request, pk: int) -> Response:
        environment, body = _environment(self.actor, pk), self.body()
        given, comment, expect = body["checks"], body["comment"], body.get("expect")
        endpoints.require_checks(self.actor, environment, given, comment, expect)
        return self.answer(environment)


class CheckEndpoints(Endpoint):
    @Operation(
        "listEndpoints",
        "List where an environment's checks can be sent",
        "viewer",
        CheckEndpointShape,
        query=EndpointFilters,
    )
    def get(self, request: Request, pk: int) -> Response:
        return self.page(endpoints.of(_environment(self.actor, pk)))


class OneCheckEndpoint(Endpoint):
    @Operation(
        "saveEndpoint",
        "Add or replace a Prometheus server or a hook",
        "admin",
        CheckEndpointShape,
        body=NewEndpoint,
    )
    def put(self, request: Request, pk: int, name: str) -> Response:
        """Nothing is kept of an earlier one of this name, so send its credentials again."""
        environment = _environment(self.actor, pk)
        return self.answer(endpoints.save(self.actor, environment, name, **self.body()))

    @Operation("removeEndpoint", "Remove a check endpoint", "admin", status=204, query=Removal)
    def delete(self, request: Request, pk: int, name: str) -> Response:
        """One that is in use is refused with `in_use`, and the message names what uses it."""
        endpoints.remove(self.actor, _environment(self.actor, pk), name, **self.query())
        return self.answer()


class EndpointTrial(Endpoint):
    @Operation(
        "testEndpoint", "Test a check endpoint", "admin", CheckEndpointShape, 202, inputs.Input
    )
    def post(self, request: Request, pk: int, name: str) -> Response:
        """The result appears as `test` in the list of endpoints. A hook is not called."""
        environment = _environment(self.actor, pk)
        self.body()
        return self.answer(endpoint_tests.request(self.actor, environment, name))
