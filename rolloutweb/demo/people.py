"""The sample team."""

import secrets
from dataclasses import dataclass

from django.contrib.auth.models import User

from dashboard.models import Role
from dashboard.services.accounts import users
from dashboard.services.common.access import CONSOLE, Actor

TEAM = "demo-team"
APPROVER, RELEASER = "demo-approver", "demo-releaser"
ROLES = {
    APPROVER: Role.APPROVER,
    RELEASER: Role.RELEASER,
    "demo-viewer": Role.VIEWER,
    "demo-admin": Role.ADMIN,
}


@dataclass(frozen=True)
class Logins:
    password: str  # everyone's
    token: str  # the approver's


def add_people() -> Logins:
    password = f"demo-{secrets.token_hex(5)}"
    for name, role in ROLES.items():
        operator = role == Role.ADMIN
        users.add_user(CONSOLE, name, password=password, operator=operator, team=TEAM, role=role)
    return Logins(password, users.create_token(CONSOLE, APPROVER))


def actor(name: str) -> Actor:
    return Actor.of(User.objects.get(username=name), "demo script")
