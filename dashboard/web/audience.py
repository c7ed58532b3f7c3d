"""One page for many people at once: each is checked, and equals share a render."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.http import QueryDict
from django.utils import timezone

from dashboard.models import Environment, Membership, Release, Role
from dashboard.services.common.access import Actor
from dashboard.services.releases import overview
from dashboard.web import home_page, release_page

ATTEMPTS = 3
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
    signed_in = _signed_in(viewers)
    approvers = set(release.approvals.values_list("user", flat=True))

    renders: dict[tuple[Role, int | None], str] = {}
    pages = {}
    for viewer, roles in signed_in.items():
        if role := roles.get(release.team_id):
            # All that the page knows of its reader: the role, and who is an author or approver.
            user = viewer.user
            involved = user.pk in approvers or user.username in release.authors
            key = role, user.pk if involved else None
            if key not in renders:
                renders[key] = release_page.update_for(viewer.actor, release, role)
            pages[viewer] = renders[key]
    return pages


def homes_for(teams: frozenset[int], query: str, viewers: Collection[Viewer]) -> dict[Viewer, str]:
    """Those who are no longer signed in, or no longer in just these teams, are left out."""
    pages: dict[Viewer, str] = {}
    before = _likenesses(teams, viewers)
    for _ in range(ATTEMPTS):
        readers = {key: viewer for viewer, key in before.items()}
        renders = {k: home_page.update_for(v.actor, QueryDict(query)) for k, v in readers.items()}
        # A page looks its reader up for itself, so it suits others only if they stayed the same.
        after = _likenesses(teams, before)
        for viewer in after:
            if after.get(readers[key := before[viewer]]) == key:
                pages[viewer] = renders[key]
        if not (before := {viewer: key for viewer, key in after.items() if viewer not in pages}):
            break
    return pages


def _likenesses(teams: frozenset[int], viewers: Collection[Viewer]) -> dict[Viewer, Hashable]:
    """All that the list knows of each reader."""
    excused = overview.excused(teams)
    # Without a cluster, the page has advice that names its reader.
    personal = not Environment.current.filter(team__in=teams).exists()
    return {
        viewer: (
            frozenset(roles.items()),
            frozenset(
                release
                for team, release in excused.get(viewer.user.username, ())
                if roles[team].includes(Role.APPROVER)
            ),
            viewer.user.pk if personal else None,
        )
        for viewer, roles in _signed_in(viewers).items()
        if roles.keys() == teams
    }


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
