"""The decisions on a release that need a reason, and the review of an emergency."""

from dataclasses import replace
from functools import partial

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from dashboard.engine.values import State
from dashboard.models import Release, Role
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.policy import emergencies
from dashboard.services.releases import decision_fingerprints, decisions, progress
from dashboard.web.forms.common import CommentForm, ReasonForm
from dashboard.web.questions import Question, ask
from dashboard.web.release_page import effects
from dashboard.web.requests import actor_of, missing_role

KINDS = ("revert", "override", "override-freeze")
_TITLE = "Emergency on {0.workload.name} #{0.pk}"


def declare(request: HttpRequest, pk: int, kind: str) -> HttpResponse:
    actor = actor_of(request)
    release = access.release(actor, pk)
    role, back = access.roles(actor)[release.team_id], reverse("release", args=[pk])
    question = Question(_TITLE.format(release), "", "", back, danger=True)
    if kind == "revert":
        service, question = emergencies.revert, _about_revert(actor, question, release, role)
    else:
        freeze_only = kind == "override-freeze"
        service = emergencies.override_freeze if freeze_only else emergencies.override
        question = replace(
            question,
            text=(effects.override_freeze if freeze_only else effects.override)(release),
            button="Override the freeze" if freeze_only else "Skip the gates and the policy",
            why_not=missing_role(role, Role.ADMIN, release.team)
            or str(emergencies.override_refusal(release, freeze_only=freeze_only) or ""),
            expect=decision_fingerprints.expects(release)[kind.replace("-", "_")],
        )
    return ask(request, question, ReasonForm, partial(service, actor, pk))


def _about_revert(actor: Actor, question: Question, release: Release, role: Role) -> Question:
    question = replace(question, button="Revert now")
    if (undone := emergencies.revertible(release)) is None:
        return replace(question, why_not=emergencies.NOT_REVERTIBLE)
    waiting = emergencies.waiting_revert(undone)
    question = replace(question, expect=emergencies.revert_expect(undone, waiting))
    if not waiting and (changed := emergencies.known_change(actor, undone)):
        return replace(question, why_not=changed)
    return replace(
        question,
        text=effects.revert(undone, waiting),
        why_not=missing_role(role, Role.RELEASER, release.team),
    )


def reject(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    release = access.release(actor, pk)
    offer = progress.offer_of(release)
    batch = offer.batch if offer else 0
    question = Question(
        f"Reject {f'batch {batch} of ' if offer else ''}{release.workload.name} #{pk}?",
        effects.rollback(release),
        f"Reject and roll back{' the group' * effects.in_group(release)}",
        reverse("release", args=[pk]),
        missing_role(access.roles(actor)[release.team_id], Role.APPROVER, release.team),
        danger=True,
        expect=offer.expect if offer else "no offer",
    )
    if release.state != State.AWAITING_APPROVAL:
        why_not = f"No batch awaits approval. {release.reason.rstrip('.')}"
        question = replace(question, text="", why_not=why_not)
    return ask(
        request,
        question,
        ReasonForm,
        lambda reason, expect: decisions.reject(actor, pk, batch, reason, expect),
    )


def review(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    emergency = get_object_or_404(access.emergencies(actor), pk=pk)
    release = emergency.release
    why_not = missing_role(access.roles(actor)[release.team_id], Role.APPROVER, release.team)
    question = Question(
        f"Review the emergency on {release.workload.name} #{release.pk}",
        f"{emergency.name} {emergency.action_text}. The reason given: {emergency.reason}",
        "Mark as reviewed",
        reverse("release", args=[release.pk]),
        "Someone else has to review your emergency" if actor.name in emergency.authors else why_not,
    )
    return ask(
        request, question, CommentForm, lambda comment: emergencies.review(actor, pk, comment)
    )
