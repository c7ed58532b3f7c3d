"""All that the page of a release knows about its reader. See `live.audience`."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from django.contrib.auth.models import User

from dashboard.models import Approval, Membership, Release, Role


@dataclass(frozen=True)
class ReleaseViewer:
    role: Role
    is_author: bool
    approvals: frozenset[int]  # the ids of the approvals that the reader gave to this release


def release_viewers(release: Release, users: Collection[User]) -> dict[User, ReleaseViewer]:
    """Leaves out the users who are not in the release's team."""
    members = Membership.objects.filter(team=release.team_id, user__in=users).order_by()
    roles = dict(members.values_list("user", "role"))
    given = defaultdict(set)
    for user_id, pk in Approval.objects.filter(release=release.pk).values_list("user", "pk"):
        given[user_id].add(pk)
    return {
        user: ReleaseViewer(
            role=Role(roles[user.pk]),
            is_author=user.username in release.authors,
            approvals=frozenset(given[user.pk]),
        )
        for user in users
        if user.pk in roles
    }
