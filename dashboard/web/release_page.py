"""What the page of a release shows."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from django.template.loader import render_to_string

from dashboard.engine.surge import Surge
from dashboard.kube.workloads import KINDS
from dashboard.models import AuditEvent, Emergency, Release, Role
from dashboard.plans.dump import plan_yaml
from dashboard.services.common.access import Actor
from dashboard.services.policy import approvals, rules
from dashboard.services.releases import freshness, progress, releases, timeline
from dashboard.web import effects
from dashboard.web.batches import rows_of
from dashboard.web.chart import chart_of
from dashboard.web.controls import controls_of, exceptions_of
from dashboard.web.forms import CommentForm
from dashboard.web.requests import lacks


def update_for(actor: Actor, release: Release, role: Role) -> str:
    """The page's live part. It is made without a request, so it holds nothing of a session."""
    context = context_of(actor, release, role, CommentForm())
    return render_to_string("releases/show.html", context | {"frame": "parts/refresh.html"})


def context_of(actor: Actor, release: Release, role: Role, form: CommentForm) -> dict[str, Any]:
    releases.freshen(release)
    offer, plan = progress.offer_of(release), rules.plan_of(release)
    policy = rules.policy_of(release)
    rows, events = (
        rows_of(release, offer, policy),
        timeline.latest(release.team_id, release.pk),
    )
    if policy.require_ticket or policy.require_comment:
        needed = "the ticket's link" if policy.require_ticket else "a comment"
        form.fields["comment"].widget.attrs["placeholder"] = f"An approval needs {needed}"
    versioned = release.change == Release.Change.TEMPLATE and not release.workload.gone_at
    return {
        "release": release,
        "workload": release.workload,
        "cluster": release.workload.cluster,
        "stale": freshness.why_stale(release),
        "role": role,
        "scaled": release.change == Release.Change.SCALE,
        "going_back": effects.rollback(release),
        "began_held": rules.began_held(release),
        "rows": rows,
        "chart": chart_of(release, [row.batch for row in rows]),
        "controls": controls_of(release, offer, rows, policy, actor, role),
        "exceptions": exceptions_of(release, policy, role),
        "again": versioned and not release.open and role.includes(Role.RELEASER),
        "replaceable": release.replaceable and role.includes(Role.RELEASER),
        "surge": Surge.stored(release.surge) if release.open else None,
        "emergencies": list(Emergency.objects.filter(release=release.pk)),
        "policy": policy.in_words(),
        "expiry": policy.approval_expiry,
        "plan": plan,
        "plan_yaml": plan_yaml(plan),
        "hooked": release.hooked_pods if release.open else [],
        "manual_hooks": not KINDS[release.workload.kind].drives_hooks,
        "hooks_why_not": lacks(role, Role.APPROVER, release.team),
        "events": _without_echoes(events[: timeline.SHOWN]),
        "voided": approvals.voided(events),
        "earlier": len(events) > timeline.SHOWN,
        "comment_why_not": lacks(role, timeline.COMMENT_ROLE, release.team),
        "form": form,
    }


def _without_echoes(events: Iterable[AuditEvent]) -> list[AuditEvent]:
    """A failed check also words the start and the end of its rollback. People's rows all stay."""
    runs = groupby(events, lambda row: row.summary if row.source == "controller" else row.pk)
    return [next(run) for _, run in runs]
