"""An environment's check endpoints and the checks that it requires."""

from dataclasses import replace
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.debug import sensitive_post_parameters

from dashboard.models import Environment, Role
from dashboard.plans.dump import tidy_yaml
from dashboard.services.checks import endpoint_tests, endpoint_uses, endpoints
from dashboard.services.common import access
from dashboard.services.common.errors import BadInput
from dashboard.web.forms.checks import EndpointForm, RequiredChecksForm
from dashboard.web.questions import Question, ask
from dashboard.web.requests import actor_of, missing_role


@sensitive_post_parameters()
def add_endpoint(request: HttpRequest, pk: int) -> HttpResponse:
    environment, why_not = _environment(request, pk)

    name = request.POST.get("name", request.GET.get("name", "")).strip()
    old = next((each for each in endpoints.of(environment) if each.name == name), None)

    def save(headers: str, **values: Any) -> None:
        endpoints.save(actor_of(request), environment, headers=_headers(headers), **values)

    question = Question(
        f"Add a check endpoint to {environment}",
        "Plans refer to an endpoint by name. Its address and credentials are stored encrypted.",
        "Save the endpoint",
        reverse("rules"),
        why_not,
        expect=endpoints.version_of(old),
    )
    if old:
        question = replace(
            question,
            title=f"Replace the endpoint {old} of {environment}",
            text=f"The endpoint is now: {endpoints.in_words(old)}. These settings are not kept, "
            "so enter the address and the credentials again. "
            "Open releases use the new settings at once.",
            button="Replace the endpoint",
        )
    initial = {"name": old.name, "kind": old.kind} if old else {}
    return ask(request, question, EndpointForm, save, initial)


def test_endpoint(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    environment, _ = _environment(request, pk)
    if request.method != "POST":
        return redirect("rules")
    endpoint = endpoint_tests.request(actor_of(request), environment, name)
    return redirect(f"{reverse('rules')}#endpoint-{endpoint.pk}")


def remove_endpoint(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    environment, why_not = _environment(request, pk)
    endpoint = get_object_or_404(endpoints.of(environment), name=name)
    uses = endpoint_uses.of(endpoint)

    def remove(expect: str) -> None:
        endpoints.remove(actor_of(request), environment, name, force=True, expect=expect)

    effect = f"No hold, open release, saved plan or required check of {environment} uses it."
    if uses:
        effect = (
            f"It is used by {uses}. Without it, no check that names it can pass in "
            f"{environment}, and nobody can start a release there with a plan that names it."
        )
    question = Question(
        f"Remove the endpoint {name} of {environment}?",
        f"The endpoint is: {endpoints.in_words(endpoint)}. {effect}",
        "Remove the endpoint",
        reverse("rules"),
        why_not or endpoints.why_kept(endpoint, uses),
        danger=True,
        expect=endpoints.removal_of(endpoint, uses),
    )
    return ask(request, question, forms.Form, remove)


def required(request: HttpRequest, pk: int) -> HttpResponse:
    environment, why_not = _environment(request, pk)
    stored = environment.checks and tidy_yaml(environment.checks)

    def save(checks: str, comment: str, expect: str) -> None:
        endpoints.require_checks(actor_of(request), environment, checks, comment, expect)

    question = Question(
        f"The checks that {environment} requires",
        "Every release must pass these checks, whatever its plan. Only an emergency skips them. "
        "An open release keeps the checks that it started with, and also gets new ones.",
        "Save the checks",
        reverse("rules"),
        why_not,
        expect=endpoints.version_of_required(environment),
    )
    return ask(request, question, RequiredChecksForm, save, {"checks": stored or ""})


def _environment(request: HttpRequest, pk: int) -> tuple[Environment, str]:
    actor = actor_of(request)
    environment = get_object_or_404(access.environments(actor), pk=pk)
    return environment, missing_role(
        access.roles(actor)[environment.team_id], Role.ADMIN, environment.team
    )


def _headers(text: str) -> dict[str, str]:
    lines = [line.partition(":") for line in text.splitlines() if line.strip()]
    if not all(colon for _, colon, _ in lines):
        raise BadInput("headers", "Write each header on a line of its own, as Name: value")
    return {name: value for name, _, value in lines}
