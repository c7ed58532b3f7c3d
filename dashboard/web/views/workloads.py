"""The workloads that the watcher has found, and what can be done to one."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from dashboard.engine.values import State
from dashboard.models import Release, Role
from dashboard.services.common import access
from dashboard.services.holds import hold_effects, holds
from dashboard.services.releases import overview
from dashboard.services.workloads import inventory, workload_status
from dashboard.services.workloads.workload_search import matching
from dashboard.web.effects_page import Confirmation, confirm
from dashboard.web.requests import PAGE, actor_of, lacks, newest, number


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    return _list(request, picking=False)


@require_safe
def pick(request: HttpRequest) -> HttpResponse:
    return _list(request, picking=True)


@require_safe
def show(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    workload, team = holds.find_workload(actor, pk)
    role = access.roles(actor)[team.pk]
    own = access.releases(actor).filter(workload=workload)
    versions = own.filter(change=Release.Change.TEMPLATE)
    latest = versions.filter(state=State.SUCCEEDED).first()
    page = newest(overview.listed(own), number(request, "before"))
    [stands] = workload_status.of(actor, [workload])
    context = {
        "workload": workload,
        "cluster": workload.cluster,
        "team": team,
        "stands": stands,
        "holds": [hold for hold in inventory.holds_on(workload) if hold.environment.team == team],
        "page": page,
        "steps": overview.steps_of(page.rows),
        "current": latest and latest.images == stands.stable_images and latest,
        "oldest": versions.values_list("pk", flat=True).last(),
        "repeatable": role.includes(Role.RELEASER),
        "not_releaser": lacks(role, Role.RELEASER, team),
        "not_approver": lacks(role, Role.APPROVER, team),
    }
    return render(request, "workloads/show.html", context)


def restart(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    workload, team = holds.find_workload(actor, pk)
    question = Confirmation(
        f"Restart {workload.name}?",
        f"{workload} in {workload.cluster}",
        "Restart every pod",
        reverse("workload", args=[pk]),
        lacks(access.roles(actor)[team.pk], Role.RELEASER, team),
    )

    def act(comment: str, expect: str) -> HttpResponse:
        return redirect("release", holds.restart(actor, pk, comment, expect).pk)

    return confirm(request, question, lambda: hold_effects.of_restart(actor, workload), act)


def detach(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    workload, team = holds.find_workload(actor, pk)
    question = Confirmation(
        f"Detach {workload.name}?",
        f"{workload} in {workload.cluster}",
        "Detach",
        reverse("workload", args=[pk]),
        lacks(access.roles(actor)[team.pk], Role.APPROVER, team),
        done=f"Detached {workload}",
        danger=True,
    )

    def act(comment: str, expect: str) -> HttpResponse:
        holds.detach(actor, pk, comment, expect)
        return redirect(question.back)

    return confirm(request, question, lambda: hold_effects.of_detach(workload), act)


def _list(request: HttpRequest, *, picking: bool) -> HttpResponse:
    actor = actor_of(request)
    workloads = access.workloads(actor).filter(matching(request.GET.get("q", "")))
    ordered = workloads.order_by("namespace", "name", "pk")
    page = Paginator(ordered, PAGE).get_page(number(request, "page"))
    context = {
        "rows": [(each, _state(each)) for each in workload_status.of(actor, list(page))],
        "page": page,
        "picking": picking,
        "teams": access.teams(actor),
        "clusters": {e.cluster.name: e.cluster for e in access.environments(actor)}.values(),
    }
    return render(request, "workloads/index.html", context)


def _state(stands: workload_status.WorkloadStatus) -> str:
    if stands.release:
        return stands.release.state
    return "not_protected" if stands.unprotected else "held" if stands.held else ""
