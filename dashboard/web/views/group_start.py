"""Start a group: pick its workloads, then describe it. It starts only as it was previewed.

Both steps are one form, so what was typed survives a change of the workloads.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render

from dashboard.kube import templates
from dashboard.kube.errors import Unreachable
from dashboard.models import Workload
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Conflict, Refusal
from dashboard.services.common.fingerprints import STALE, fingerprint
from dashboard.services.common.names import check_group_name
from dashboard.services.groups import starting
from dashboard.services.releases import releases
from dashboard.services.releases.proposals import Proposal, Request
from dashboard.services.workloads import workload_status
from dashboard.services.workloads.inspection import Target
from dashboard.services.workloads.workload_search import matching
from dashboard.web.forms.groups import GroupForm
from dashboard.web.requests import PAGE, actor_of, cleaned, number_in
from dashboard.web.views.start import digest_of

_NOT_TYPED = ("csrfmiddlewaretoken", "workload", "q", "step", "confirm")


@dataclass(frozen=True)
class MemberPreview:
    workload: Workload
    order: int
    proposal: Proposal | None = None
    refusal: str = ""


def start(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    data = request.POST if request.method == "POST" else request.GET
    ids = {number_in(each) for each in data.getlist("workload")}
    visible = access.workloads(actor).order_by("namespace", "name", "pk")
    chosen = list(visible.filter(pk__in=ids - {None}))
    step = "preview" if "confirm" in request.POST else request.POST.get("step", "pick")
    refusal = None if step == "pick" else _unusable(chosen, len(ids))
    if step != "pick" and not refusal:
        return _describe(request, chosen, previewing=step == "preview")
    found = visible.filter(matching(data.get("q", ""))).exclude(pk__in=[w.pk for w in chosen])
    listed = [*chosen, *found[: PAGE + 1]]
    context = {
        "rows": workload_status.of(actor, listed[: len(chosen) + PAGE]),
        "chosen": chosen,
        "more": len(listed) > len(chosen) + PAGE,
        "q": data.get("q", ""),
        "typed": _typed(request.POST),
        "refusal": refusal,
    }
    return render(request, "groups/pick.html", context, status=400 if refusal else 200)


def _unusable(chosen: Sequence[Workload], asked_for: int) -> Refusal | None:
    if len(chosen) < asked_for:
        text = "A workload that you chose is not in your teams, or was deleted. Check the list"
        return BadInput("workload", text)
    if not 1 <= len(chosen) <= starting.MOST_MEMBERS:
        return BadInput("members", f"Tick from 1 to {starting.MOST_MEMBERS} workloads")
    return None


def _typed(data: QueryDict) -> list[tuple[str, object]]:
    return [(name, value) for name, value in data.items() if name not in _NOT_TYPED]


def _describe(request: HttpRequest, chosen: list[Workload], *, previewing: bool) -> HttpResponse:
    actor = actor_of(request)
    images = {
        each.workload: templates.images(each.claim.stable) if each.claim else each.workload.images
        for each in workload_status.of(actor, chosen)
    }
    team = access.environment(actor, chosen[0].cluster.name, chosen[0].namespace).team
    form = GroupForm(request.POST, access.plans(actor).filter(team=team), images)
    context: dict[str, Any] = {"form": form, "workload": chosen[0]}
    try:
        if previewing and (started := _preview_or_start(request, form, context)):
            return started
    except Refusal as refusal:
        context["refusal"] = refusal
    status = context["refusal"].status if "refusal" in context else 200
    return render(request, "groups/start.html", context, status=status)


def _preview_or_start(
    request: HttpRequest, form: GroupForm, context: dict[str, Any]
) -> HttpResponse | None:
    """Adds to `context` as it goes, so that a refusal is shown with the preview."""
    actor, values = actor_of(request), cleaned(form)
    if not values["name"]:
        raise BadInput("group", "Give the group a name")
    check_group_name(values["name"])
    imported = context["imported"] = form.plan()
    wanted = {
        member.workload: starting.Wanted(
            Request(Target.of(member.workload), imported.plan, images=member.edited_images()),
            values[member.order.name] or 0,
        )
        for member in form.members
    }
    wanted = dict(sorted(wanted.items(), key=lambda pair: pair[1].order))
    try:
        proposals = starting.preview(actor, list(wanted.values()))
    except Refusal as refusal:
        if refusal.code != "role":
            context["previews"] = _one_by_one(actor, wanted)
        raise
    orders = [each.order for each in wanted.values()]
    context["previews"] = list(map(MemberPreview, wanted, orders, proposals))
    context["shown"] = fingerprint([each.pk for each in wanted], orders, *map(digest_of, proposals))
    context["first"] = _first_move(proposals)
    if "confirm" not in request.POST:
        return None
    if request.POST["confirm"] != context["shown"]:
        raise Conflict(STALE, "This differs from the preview you saw. Read the new preview")
    group = starting.start(actor, values["name"], list(wanted.values()), values["comment"])
    return redirect("group", group.pk)


def _one_by_one(actor: Actor, wanted: dict[Workload, starting.Wanted]) -> list[MemberPreview]:
    """The group's preview stops at its first refusal. This finds all of them."""
    previews, unreachable = [], dict[int, str]()
    for workload, each in wanted.items():
        if cause := unreachable.get(workload.cluster_id):  # each try may take a whole timeout
            previews.append(MemberPreview(workload, each.order, refusal=cause))
            continue
        try:
            proposal = releases.preview(actor, each.request)
            previews.append(MemberPreview(workload, each.order, proposal))
        except Refusal as refusal:
            previews.append(MemberPreview(workload, each.order, refusal=refusal.message))
            if refusal.code == Unreachable.code:
                unreachable[workload.cluster_id] = refusal.message
    return previews


def _first_move(proposals: Sequence[Proposal]) -> str:
    if any(proposal.freeze for proposal in proposals):
        return "it waits until the freeze ends"
    firsts = [next(step for step in each.steps if not step.skipped) for each in proposals]
    number = min(step.number for step in firsts)
    if all(step.gate.auto for step in firsts if step.number == number):
        return f"batch {number} needs no approval"
    return f"batch {number} waits at its gate"
