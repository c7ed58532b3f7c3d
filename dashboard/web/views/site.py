"""Health, first-run set-up and the live stream."""

from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.http import HttpRequest, HttpResponse, QueryDict, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_safe

from dashboard.models import Team
from dashboard.services.common import access
from dashboard.services.common.errors import BadInput
from dashboard.services.installation import heartbeats, setup
from dashboard.web.forms.settings import SetupForm
from dashboard.web.live import streams
from dashboard.web.live.pages import HomePage, ReleasePage
from dashboard.web.requests import actor_of, address_of, cleaned, number


@login_not_required
@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    return HttpResponse("ok\n", content_type="text/plain")


@login_not_required
@require_safe
def readyz(request: HttpRequest) -> HttpResponse:
    """Only the database counts: without Redis or workers, people can still look and pause."""
    try:
        heartbeats.last_beats()
    except Error:
        return HttpResponse("The database does not answer\n", "text/plain", status=503)
    return HttpResponse("ok\n", content_type="text/plain")


@login_not_required
def first_run(request: HttpRequest, secret: str) -> HttpResponse:
    setup.check_link(secret)
    # `cluster add` may have come first, and the operator will want that team.
    form, refusal = SetupForm(request.POST or None, initial={"team": Team.objects.first()}), None
    if form.is_bound:
        try:
            user = setup.create_operator(secret, **cleaned(form), address=address_of(request))
            auth.login(request, user)
            return redirect("home")
        except BadInput as error:
            refusal = error
    context = {"form": form, "refusal": refusal}
    return render(request, "setup.html", context, status=400 if refusal else 200)


@require_GET
def stream(request: HttpRequest) -> StreamingHttpResponse:
    """`page` asks for that release's page itself, `release` only for its changes.

    `home` asks for the list of releases, and holds that page's query.
    """
    actor, session = actor_of(request), request.session.session_key or ""
    assert actor.user
    page, release = number(request, "page"), number(request, "release")
    if page is not None:
        team = access.release(actor, page).team_id
        events = streams.renderings(session, actor.user, ReleasePage(team, page))
    elif "home" in request.GET:
        query = QueryDict(request.GET["home"]).urlencode()
        events = streams.renderings(
            session, actor.user, HomePage(frozenset(access.roles(actor)), query)
        )
    else:
        if release is not None:
            access.release(actor, release)
        events = streams.hints(session, frozenset(access.roles(actor)), release)
    headers = {"X-Accel-Buffering": "no"}
    return StreamingHttpResponse(events, content_type="text/event-stream", headers=headers)
