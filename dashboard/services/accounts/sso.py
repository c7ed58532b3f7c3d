"""Turn a sign-in at the OpenID provider into a user and that user's roles."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from dashboard.kube.resources import Json, dig
from dashboard.models import Identity, Role, Team
from dashboard.services.accounts import members, passwords, sign_in_limits, users
from dashboard.services.audit import audit_log
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Conflict, Forbidden, Throttled

WITHHELD = (
    "The provider did not list your groups, as Entra ID does for someone in more than 200. Ask its "
    "administrator to send only the groups that are assigned to this application"
)


@dataclass(frozen=True)
class Person:
    issuer: str
    subject: str
    name: str
    email: str  # blank unless the provider has verified it
    groups: frozenset[str]
    groups_withheld: bool  # they are in groups, but the provider does not say which


def read(id_token: Json, userinfo: Json) -> Person:
    """Read the person from both sources, because providers differ in which one holds a claim."""
    subject = id_token.get("sub")
    if not _is_text(subject, 255) or userinfo.get("sub", subject) != subject:
        raise BadInput("sso", "The provider did not say who you are in an ID token")
    claims = id_token | userinfo

    def claim(name: str) -> object:
        return claims.get(name, dig(claims, name))

    groups, email = claim(settings.SSO_GROUPS_CLAIM), claims.get("email")
    listed = groups if isinstance(groups, list) else [groups]
    names = [claim(settings.SSO_NAME_CLAIM), email, subject]
    verified = claims.get("email_verified") in (True, "true") and _is_text(email, 254)
    # Entra ID sends one of these in place of the groups of someone who has too many.
    elsewhere = claims.get("_claim_names")
    withheld = (isinstance(elsewhere, dict) and settings.SSO_GROUPS_CLAIM in elsewhere) or (
        settings.SSO_GROUPS_CLAIM == "groups" and claims.get("hasgroups") in (True, "true")
    )
    return Person(
        id_token["iss"],
        str(subject),
        next(str(name) for name in names if _is_text(name, 255)),
        str(email) if verified else "",
        frozenset(group for group in listed if isinstance(group, str)),
        bool(withheld and not groups and settings.SSO_GROUPS),
    )


@transaction.atomic
def sign_in(person: Person, address: str) -> User:
    """The user is found by issuer and subject alone, never by name or email address."""
    access.lock_accounts()
    identity = Identity.objects.filter(issuer=person.issuer, subject=person.subject).first()
    user = identity.user if identity else _new_user(person, address)
    if not user.is_active:
        raise Forbidden("deactivated", f"The account {user} is deactivated")
    return _admit(user, person, address)


@transaction.atomic
def link(user: User, person: Person, address: str) -> User:
    """Move a local account to SSO.

    Its owner has given its password and signed in at the provider.
    """
    access.lock_accounts()
    taken = Identity.objects.filter(issuer=person.issuer, subject=person.subject).first()
    if taken := taken or Identity.objects.filter(user=user).first():
        raise Conflict("linked", f"The account {taken.user} is connected to the provider already")
    user.set_unusable_password()
    user.save(update_fields=["password"])
    Identity.objects.create(user=user, issuer=person.issuer, subject=person.subject)
    summary = f"User {user}: signs in by SSO from now on"
    audit_log.record(access.in_browser(user, address), "user_changed", summary)
    return _admit(user, person, address)


def record_failure(cause: str, address: str) -> None:
    with suppress(Throttled), transaction.atomic():
        counted = sign_in_limits.count(sign_in_limits.for_sso(address))
        summary = f"A sign-in by SSO failed: {cause}"
        passwords.record_failure(access.anonymous(address), summary, counted)


def _new_user(person: Person, address: str) -> User:
    try:
        user = users.new_user(person.name)
    except Conflict as error:
        raise Conflict(
            "name_taken",
            f"The name {person.name} belongs to another account. If that is yours, sign in with "
            "its password and connect it under Settings",
        ) from error
    except BadInput as error:
        raise BadInput("name", f"The provider calls you '{person.name}'. {error}") from error
    Identity.objects.create(user=user, issuer=person.issuer, subject=person.subject)
    audit_log.record(
        access.in_browser(user, address), "user_added", f"User {user} was added by SSO"
    )
    return user


def _admit(user: User, person: Person, address: str) -> User:
    actor = access.in_browser(user, address)
    # Without the groups, we could only remove roles for no reason or keep them without proof.
    if person.groups_withheld and user.memberships.exclude(sso_role="").exists():
        raise Conflict(
            "groups_withheld",
            f"The roles of {user} could not be confirmed, and are unchanged. {WITHHELD}",
        )
    Identity.objects.filter(user=user).update(signed_in_at=timezone.now())
    user.email = person.email
    user.save(update_fields=["email"])
    granted, used = defaultdict(list), set()
    for group, team_name, role in settings.SSO_GROUPS:
        if group in person.groups:
            granted[users.team_named(actor, team_name)].append(role)
            used.add(group)
    data = {"issuer": person.issuer, "subject": person.subject, "groups": sorted(used)}
    note = ". The provider did not list their groups" if person.groups_withheld else ""
    audit_log.record(actor, "sign_in", f"Signed in by SSO{note}", data=data)
    provider = Actor("single sign-on", actor.source)
    for team in {*granted, *Team.objects.filter(memberships__user=user)}:
        members.assign(provider, team, user, sso_role=Role.highest(granted[team]))
    return user


def _is_text(value: object, longest: int) -> bool:
    return isinstance(value, str) and 0 < len(value) <= longest and value.isprintable()
