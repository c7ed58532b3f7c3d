"""All that the home page knows about its reader. See `live.audience`."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from django.contrib.auth.models import User

from dashboard.models import Environment, Membership, Role
from dashboard.services.releases import overview


@dataclass(frozen=True)
class Newcomer:
    """A reader whose teams have no cluster. The page shows them a command with their name."""

    username: str
    is_superuser: bool


@dataclass(frozen=True)
class HomeViewer:
    teams: frozenset[int]
    approves_in: frozenset[int]  # the teams in which the reader has the approver role
    can_start: bool
    # The releases at a gate that the reader has already approved, or may not approve as an author.
    not_waiting: frozenset[int]
    newcomer: Newcomer | None


def home_viewers(users: Collection[User]) -> dict[User, HomeViewer]:
    roles = _roles(users)
    all_teams = {team for own in roles.values() for team in own}
    excused = overview.not_waiting_for(all_teams)
    environments = Environment.current.filter(team__in=all_teams).order_by()
    with_cluster = set(environments.values_list("team", flat=True))
    return {
        user: _viewer(user, roles[user.pk], excused.get(user.username, set()), with_cluster)
        for user in users
    }


def _viewer(
    user: User, roles: dict[int, Role], excused: set[tuple[int, int]], with_cluster: set[int]
) -> HomeViewer:
    approves_in = frozenset(team for team, role in roles.items() if role.includes(Role.APPROVER))
    has_cluster = not with_cluster.isdisjoint(roles)
    return HomeViewer(
        teams=frozenset(roles),
        approves_in=approves_in,
        can_start=any(role.includes(Role.RELEASER) for role in roles.values()),
        not_waiting=frozenset(release for team, release in excused if team in approves_in),
        newcomer=None if has_cluster else Newcomer(user.username, user.is_superuser),
    )


def _roles(users: Collection[User]) -> dict[int, dict[int, Role]]:
    """By user id, then by team id."""
    roles: dict[int, dict[int, Role]] = defaultdict(dict)
    memberships = Membership.objects.filter(user__in=users).order_by()
    for user, team, role in memberships.values_list("user", "team", "role"):
        roles[user][team] = Role(role)
    return roles
