"""The workloads that the watcher has found, and what can be done to one."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe

from dashboard.engine.values import State
from dashboard.kube import templates
from dashboard.models import Release, Role, Team, Workload
from dashboard.services import access, holds, inventory, overview, releases, standing
from dashboard.services.access import Actor
from dashboard.services.errors import NotFound, Refusal
from dashboard.services.inspection import Target
from dashboard.web.forms import CommentForm
from dashboard.web.requests import PAGE, actor_of, cleaned, lacks, newest, number, search_words


def find(actor: Actor, pk: int) -> tuple[Workload, Team]:
    workload = access.workloads(actor).filter(pk=pk).first()
    if workload is None:
        raise NotFound("not_found", f"There is no workload {pk} in your teams, or it was deleted")
    return workload, access.environment(actor, workload.cluster.name, workload.namespace).team


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    return _list(request, picking=False)


@require_safe
def pick(request: HttpRequest) -> HttpResponse:
    return _list(request, picking=True)


@require_safe
def show(request: HttpRequest, pk: int) -> HttpResponse:
    return _page(request, pk)


def act(request: HttpRequest, pk: int, action: str) -> HttpResponse:
    actor = actor_of(request)
    workload, _ = find(actor, pk)
    if request.method == "POST":
        try:
            comment = cleaned(CommentForm(request.POST))["comment"]
            if action == "restart":
                return redirect("release", releases.restart(actor, Target.of(workload), comment).pk)
            holds.detach(actor, pk, comment)
            messages.success(request, f"{workload} is being handed back at its stable version.")
        except Refusal as refusal:
            return _page(request, pk, refusal)
    return redirect("workload", pk)


def _list(request: HttpRequest, *, picking: bool) -> HttpResponse:
    actor = actor_of(request)
    workloads = access.workloads(actor)
    for word in search_words(request):
        workloads = workloads.filter(
            Q(name__icontains=word)
            | Q(namespace__icontains=word)
            | Q(kind__icontains=word)
            | Q(cluster__name__icontains=word)
        )
    ordered = workloads.order_by("namespace", "name", "pk")
    page = Paginator(ordered, PAGE).get_page(number(request, "page"))
    open_releases = access.releases(actor).filter(ended_at=None, workload__in=list(page))
    states = dict(open_releases.values_list("pk", "state"))
    rows = [
        (each.workload, states.get(each.open_release or 0, _hold_state(each)))
        for each in standing.of(actor, list(page))
    ]
    context = {
        "rows": rows,
        "page": page,
        "picking": picking,
        "teams": access.teams(actor),
        "clusters": {e.cluster.name: e.cluster for e in access.environments(actor)}.values(),
    }
    return render(request, "workloads/index.html", context)


def _hold_state(stands: standing.Standing) -> str:
    return "not_protected" if stands.unprotected else "held" if stands.held else ""


def _page(request: HttpRequest, pk: int, refusal: Refusal | None = None) -> HttpResponse:
    actor = actor_of(request)
    workload, team = find(actor, pk)
    role = access.roles(actor)[team.pk]
    own = access.releases(actor).filter(workload=workload)
    latest = own.filter(state=State.SUCCEEDED, change=Release.Change.TEMPLATE).first()
    page = newest(overview.listed(own), number(request, "before"))
    [stands] = standing.of(actor, [workload])
    context = {
        "workload": workload,
        "cluster": workload.cluster,
        "team": team,
        "holds": [hold for hold in inventory.holds_on(workload) if hold.environment.team == team],
        "held": stands.held,
        "unprotected": stands.unprotected,
        "open_release": own.filter(ended_at=None).first(),
        "page": page,
        "steps": overview.steps_of(page.rows),
        "current": latest and templates.images(latest.template) == stands.stable_images and latest,
        "repeatable": role.includes(Role.RELEASER),
        "not_releaser": lacks(role, Role.RELEASER, team),
        "not_approver": lacks(role, Role.APPROVER, team),
        "form": CommentForm(request.POST or None),
        "refusal": refusal,
    }
    status = refusal.status if refusal else 200
    return render(request, "workloads/show.html", context, status=status)
