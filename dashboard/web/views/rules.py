"""Each team's policies and freezes, and the emergencies that await a review."""

from dataclasses import asdict
from typing import Any

from django.db.models import prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from dashboard.engine.policy import Policy
from dashboard.models import Environment, FreezeKind, Role
from dashboard.plans.check_format import describe_check
from dashboard.plans.parse import format_duration
from dashboard.services.common import access
from dashboard.services.common.fingerprints import fingerprint
from dashboard.services.policy import freezing, policies, rules
from dashboard.web.forms.common import CommentForm, ReasonForm
from dashboard.web.forms.rules import FreezeForm, PolicyForm
from dashboard.web.questions import Question, ask
from dashboard.web.requests import actor_of, missing_role


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    actor, now = actor_of(request), timezone.now()
    roles = access.roles(actor)
    environments, freezes = list(access.environments(actor)), list(access.freezes(actor))
    prefetch_related_objects(environments, "endpoints")
    teams = [
        {
            "team": team,
            "admin": roles[team.pk].includes(Role.ADMIN),
            "can_stop": roles[team.pk].includes(Role.RELEASER)
            and not any(f.team == team and f.kind == FreezeKind.STOP for f in freezes),
            "policies": [
                (e, Policy(**e.policy).in_words(), _required(e))
                for e in environments
                if e.team == team
            ],
            "freezes": [(f, f.in_force(now)) for f in freezes if f.team == team],
        }
        for team in access.teams(actor)
    ]
    flagged = access.emergencies(actor).filter(reviewed_at=None)
    return render(request, "rules/index.html", {"teams": teams, "emergencies": flagged})


def _required(environment: Environment) -> list[str]:
    return [f"{check.name} ({describe_check(check)})" for check in rules.required_in(environment)]


def policy(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    environment = get_object_or_404(access.environments(actor), pk=pk)
    shown = Policy(**environment.policy)
    current = asdict(shown)
    expiry = current["approval_expiry"]
    initial = current | {"approval_expiry": format_duration(expiry) if expiry else ""}

    def save(comment: str, expect: str, **settings: Any) -> None:
        policies.set_policy(actor, environment, policies.read_policy(settings), comment, expect)

    question = Question(
        f"The policy of {environment}",
        "A plan cannot weaken the policy, and only an emergency skips it. An open release must "
        "meet both this policy and the policy that it started with.",
        "Save the policy",
        reverse("rules"),
        missing_role(access.roles(actor)[environment.team_id], Role.ADMIN, environment.team),
        expect=fingerprint(shown),
    )
    return ask(request, question, PolicyForm, save, initial)


def freeze(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    team = get_object_or_404(access.teams(actor), pk=pk)

    def form(*args: Any, **kwargs: Any) -> FreezeForm:
        made = FreezeForm(*args, **kwargs)
        made.fields["environment"].queryset = team.environments.all()  # type: ignore[attr-defined]
        return made

    question = Question(
        f"Add a freeze for {team}",
        "During a freeze, only an emergency moves a release forward. Pause and rollback always "
        "work. A freeze does not stop outside changes to workloads that are not held.",
        "Add the freeze",
        reverse("rules"),
        missing_role(access.roles(actor)[team.pk], Role.ADMIN, team),
    )
    return ask(request, question, form, lambda **values: freezing.add_freeze(actor, team, **values))


def stop(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    team = get_object_or_404(access.teams(actor), pk=pk)
    question = Question(
        f"Stop all of {team}'s releases?",
        "No release moves forward, in any environment, until an admin lifts the stop. "
        "Rollbacks and new emergencies still work, and outside changes to workloads that are "
        "not held still roll out.",
        "Stop everything",
        reverse("rules"),
        missing_role(access.roles(actor)[team.pk], Role.RELEASER, team),
        danger=True,
    )
    return ask(
        request,
        question,
        ReasonForm,
        lambda reason: freezing.stop_everything(actor, team, reason),
    )


def lift(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    found = get_object_or_404(access.freezes(actor), pk=pk)
    others = [
        other.reason
        for other in access.freezes(actor).filter(team=found.team).exclude(pk=pk)
        if other.in_force(timezone.now())
        and (
            other.environment == found.environment or None in (other.environment, found.environment)
        )
    ]
    scope = found.environment or "all environments"
    effect = f"{found.created_by} froze {scope} {found}: {found.reason.rstrip('.')}."
    if found.kind == FreezeKind.WEEKLY:
        effect += " If you lift this weekly freeze, it does not return next week."
    if others:
        effect += f" These other freezes still apply: {'; '.join(others)}."
    question = Question(
        "Lift this freeze?",
        effect,
        "Lift the freeze",
        reverse("rules"),
        missing_role(access.roles(actor)[found.team_id], Role.ADMIN, found.team),
    )
    return ask(
        request, question, CommentForm, lambda comment: freezing.lift_freeze(actor, pk, comment)
    )
