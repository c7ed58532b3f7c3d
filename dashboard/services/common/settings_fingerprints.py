"""Fingerprints of what each settings form shows, so that an old page cannot undo a newer change."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.contrib.auth.models import User

from dashboard.models import Channel, Cluster, Environment, Membership, Team, Token
from dashboard.services.common.fingerprints import fingerprint, require_same


@dataclass(frozen=True)
class Shown:
    what: str
    now: str  # the current state, in words
    hidden: object = None  # other values that the fingerprint covers

    @property
    def expect(self) -> str:
        return fingerprint(self.now, self.hidden)

    def require(self, expect: str | None) -> None:
        changed = f"{self.what} changed after this page was loaded, so nothing was done"
        require_same(expect, self.expect, f"{changed}. {self.now}. Check it, and try again")


def member(user: User, membership: Membership | None, made: Iterable[Token]) -> Shown:
    """`made` are the CI tokens that the user made in this team."""
    if membership is None:
        return Shown(f"The membership of {user}", "They are no longer in the team")
    now = f"They are now {membership.role}{_with_tokens(made)}"
    return Shown(f"The membership of {user}", now, (membership.given_role, membership.sso_role))


def user(person: User, made: Iterable[Token]) -> Shown:
    state = "active" if person.is_active else "deactivated"
    rights = "an operator" if person.is_superuser else "not an operator"
    now = f"They are now {state} and {rights}{_with_tokens(made)}"
    what = f"The rights, password or CI tokens of {person}"
    return Shown(what, now, (person.password, hasattr(person, "identity")))


def team(row: Team) -> Shown:
    members = row.memberships.values_list("user__username", flat=True)
    now = (
        f"Its members are now {_listed(members)}; its saved plans {_listed(row.plans.all())}; "
        f"its channels {_listed(row.channels.all())}"
    )
    return Shown(f"Team {row}", now)


def environment(row: Environment) -> Shown:
    return Shown(f"Environment {row}", f"Its namespaces are now {_listed(row.namespaces.all())}")


def credentials(row: Cluster) -> Shown:
    what = f"The stored credentials of cluster {row}"
    return Shown(what, f"They are now for {row.server}", row.credentials)


def cluster(row: Cluster) -> Shown:
    given = [
        f"{each.team}/{each} ({_listed(each.namespaces.all())})"
        for each in row.environments.select_related("team").prefetch_related("namespaces")
    ]
    now = f"It is now at {row.server}, and its environments are {_listed(given)}"
    return Shown(f"Cluster {row} or its credentials", now, row.credentials)


def channel(row: Channel) -> Shown:
    events = ", ".join(event.replace("_", " ") for event in row.events)
    now = f"Its events are now {events}, and a reminder is due after {row.remind_minutes} min"
    covered = _listed(row.environments) if row.environments else "all environments"
    return Shown(f"Channel {row}", f"{now}. It covers {covered}")


def _with_tokens(made: Iterable[Token]) -> str:
    names = [f"{token} (token {token.pk} of {token.user})" for token in made]
    return f", and made the CI tokens {_listed(names)}" if names else ""


def _listed(things: Iterable[object]) -> str:
    return ", ".join(sorted(map(str, things))) or "none"
