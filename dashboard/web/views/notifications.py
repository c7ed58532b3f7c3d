"""A team's channels, for its admins. No page shows an address once it is stored."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_safe

from dashboard.models import Delivery, Role, Topic
from dashboard.services.common import access, settings_fingerprints
from dashboard.services.common.errors import Conflict, NotFound, Refusal
from dashboard.services.notifications import channels
from dashboard.web.forms.notifications import ChannelForm, SubscriptionForm
from dashboard.web.requests import actor_of, cleaned
from dashboard.web.views.actions import expected

RECENT = 30


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    teams = channels.administered(actor_of(request)).prefetch_related("channels")
    context = {"teams": teams, "links": bool(settings.PUBLIC_URL)}
    return render(request, "notifications/index.html", context)


@sensitive_post_parameters("address")
def add(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    team = access.teams(actor).filter(pk=pk).first()
    if team is None:
        raise NotFound("not_found", f"You are in no team {pk}")
    form = ChannelForm(request.POST or None)
    form.offer(team)
    context: dict[str, Any] = {"form": form, "team": team}
    if not form.is_bound:
        access.require(actor, team, Role.ADMIN, "add a notification channel")
        return render(request, "notifications/add.html", context)
    try:
        added = channels.add(actor, team, **cleaned(form))
    except Refusal as refusal:
        context["refusal"] = refusal
        return render(request, "notifications/add.html", context, status=refusal.status)
    if added.secret:
        # In this answer alone: a redirect would have to keep it in the session.
        return render(request, "notifications/secret.html", {"added": added}, status=201)
    messages.success(request, "The channel is added. Send a test to see that it works.")
    return redirect("channel", added.channel.pk)


def show(request: HttpRequest, pk: int) -> HttpResponse:
    actor, refusal = actor_of(request), None
    form = SubscriptionForm(request.POST) if request.method == "POST" else None
    if form:
        try:
            channels.change(actor, pk, **cleaned(form), expect=expected(request))
            messages.success(request, "The channel is saved.")
            return redirect("channel", pk)
        except Refusal as error:
            refusal = error
    channel = channels.get(actor, pk)
    saved = {name: getattr(channel, name) for name in SubscriptionForm.base_fields}
    form = form or SubscriptionForm(initial=saved)
    form.offer(channel.team, channel.environments)
    now = timezone.now()
    planned = Q(event=Topic.REMINDER, attempts=0) & (Q(due_at__gt=now) | Q(merge_at__gt=now))
    deliveries = list(channel.deliveries.exclude(planned | Q(state=Delivery.State.MERGED))[:RECENT])
    context = {
        "channel": channel,
        "form": form,
        "shown": settings_fingerprints.channel(channel),
        "deliveries": deliveries,
        "pending": any(each.state == Delivery.State.PENDING for each in deliveries),
        "refusal": refusal,
    }
    status = refusal.status if refusal else 200
    return render(request, "notifications/show.html", context, status=status)


def send_test(request: HttpRequest, pk: int) -> HttpResponse:
    if request.method == "POST":
        try:
            channels.send_test(actor_of(request), pk)
        except Conflict as refusal:
            messages.warning(request, f"{refusal.message}, so no second one was added.")
    return redirect("channel", pk)


def delete(request: HttpRequest, pk: int) -> HttpResponse:
    if request.method == "POST":
        try:
            channels.delete(actor_of(request), pk, expected(request))
        except Conflict as refusal:
            messages.warning(request, f"{refusal.message}.")
            return redirect("channel", pk)
        messages.success(request, "The channel is deleted.")
    return redirect("notifications")
