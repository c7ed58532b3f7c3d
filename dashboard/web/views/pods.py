"""All the pods of a batch, and one pod with its events and log."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from dashboard.services.common import access
from dashboard.services.common.errors import NotFound, Refusal
from dashboard.services.releases import pods
from dashboard.web.release_page.batches import look_of, problems_first
from dashboard.web.requests import PAGE, actor_of, missing_role, number, search_words


@require_safe
def batch(request: HttpRequest, pk: int, batch: int) -> HttpResponse:
    release = access.release(actor_of(request), pk)
    found = release.batches.filter(number=batch).first()
    if found is None:
        raise NotFound("not_found", f"Release {pk} has no batch {batch}")
    words = [word.lower() for word in search_words(request)]
    matching = [
        pod
        for pod in problems_first(found.pods)
        for facts in [f"{pod['name']} {pod.get('node')} {pod['reason']} {look_of(pod)}".lower()]
        if all(word in facts for word in words)
    ]
    page = Paginator(matching, PAGE).get_page(number(request, "page"))
    rows = [(pod, look_of(pod)) for pod in page]
    context = {"release": release, "batch": found, "page": page, "rows": rows}
    return render(request, "releases/pods.html", context)


@require_safe
def show(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    actor = actor_of(request)
    release, pod = access.release(actor, pk), pods.detail(actor, pk, name)
    why_not = missing_role(access.roles(actor)[release.team_id], pods.LOG_ROLE, release.team)
    context: dict[str, Any] = {
        "release": release,
        "pod": pod,
        "look": look_of(vars(pod)),
        "no_log": why_not,
    }
    if pod.containers and not why_not:
        container = request.GET.get("container") or pods.default_container(pod.containers)
        previous, lines = "previous" in request.GET, number(request, "lines") or pods.LINES
        context |= {"container": container, "previous": previous}
        context["more"] = pods.MOST_LINES if lines < pods.MOST_LINES else None
        try:
            context["log"] = pods.log(actor, pk, name, container, previous=previous, lines=lines)
        except Refusal as refusal:
            context["no_log"] = refusal.message
    return render(request, "releases/pod.html", context)
