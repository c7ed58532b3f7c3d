"""One page for many people at once: each is checked, and equals share a render."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.http import QueryDict
from django.utils import timezone

from dashboard.models import Environment, Membership, Release, Role
from dashboard.services import overview
from dashboard.services.access import Actor
from dashboard.web import home_page, release_page

Roles = dict[int, Role]  # by team


@dataclass(frozen=True)
class Viewer:
    session: str
    user: User  # as when the stream began: a new password ends the sessions from before it

    @property
    def actor(self) -> Actor:
        return Actor.of(self.user, "live page")


def pages_for(release_id: int, viewers: Collection[Viewer]) -> dict[Viewer, str]:
    """Those who are no longer signed in, or no longer in the release's team, are left out."""
    rows = Release.objects.select_related("team", "environment", "workload__cluster")
    release = rows.get(pk=release_id)
    # Read after the release, so that nobody sees what happened after they lost access.
    roles = {
        viewer: held[release.team_id]
        for viewer, held in _signed_in(viewers).items()
        if release.team_id in held
    }
    approvers = set(release.approvals.values_list("user", flat=True))

    def likeness(viewer: Viewer) -> Hashable:
        """All that the page knows of its reader: the role, and who is an author or approver."""
        user = viewer.user
        involved = user.pk in approvers or user.username in release.authors
        return roles[viewer], user.pk if involved else None

    return _shared(roles, likeness, lambda v: release_page.update_for(v.actor, release, roles[v]))


def homes_for(teams: frozenset[int], query: str, viewers: Collection[Viewer]) -> dict[Viewer, str]:
    """Those who are no longer signed in, or no longer in just these teams, are left out."""
    roles = {viewer: held for viewer, held in _signed_in(viewers).items() if held.keys() == teams}
    excused = overview.excused(teams)
    # Without a cluster, the page has advice that names its reader.
    personal = not Environment.current.filter(team__in=teams).exists()

    def likeness(viewer: Viewer) -> Hashable:
        alone = personal or viewer.user.username in excused
        return frozenset(roles[viewer].items()), viewer.user.pk if alone else None

    pages = _shared(roles, likeness, lambda v: home_page.update_for(v.actor, QueryDict(query)))
    # A page reads its reader's teams for itself, and these may have changed since.
    now = _signed_in(viewers)
    spoiled = {likeness(viewer) for viewer in roles if now.get(viewer) != roles[viewer]}
    return {viewer: page for viewer, page in pages.items() if likeness(viewer) not in spoiled}


def _signed_in(viewers: Collection[Viewer]) -> Mapping[Viewer, Roles]:
    ids = {viewer.user.pk for viewer in viewers}
    passwords = dict(User.objects.filter(pk__in=ids, is_active=True).values_list("pk", "password"))
    sessions = Session.objects.filter(pk__in={viewer.session for viewer in viewers})
    current = set(sessions.filter(expire_date__gt=timezone.now()).values_list("pk", flat=True))
    roles: dict[int, Roles] = defaultdict(dict)
    memberships = Membership.objects.filter(user__in=ids).order_by()
    for user, team, role in memberships.values_list("user", "team", "role"):
        roles[user][team] = Role(role)
    return {
        viewer: roles[viewer.user.pk]
        for viewer in viewers
        if viewer.session in current and passwords.get(viewer.user.pk) == viewer.user.password
    }


def _shared(
    viewers: Iterable[Viewer],
    likeness: Callable[[Viewer], Hashable],
    render: Callable[[Viewer], str],
) -> dict[Viewer, str]:
    keys = {viewer: likeness(viewer) for viewer in viewers}
    samples = {key: viewer for viewer, key in keys.items()}
    renders = {key: render(viewer) for key, viewer in samples.items()}
    return {viewer: renders[key] for viewer, key in keys.items()}
