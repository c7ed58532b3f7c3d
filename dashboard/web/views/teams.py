"""Teams: their members, CI accounts and environments."""

from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from dashboard.models import Cluster, Membership, Role, Token
from dashboard.services.accounts import ci_tokens, members, teams, tokens
from dashboard.services.audit import audit_log
from dashboard.services.clusters import environments
from dashboard.services.common import access, settings_fingerprints
from dashboard.services.common.errors import Refusal
from dashboard.web.forms import settings as forms
from dashboard.web.requests import actor_of, cleaned
from dashboard.web.views.actions import action, expected, posted_to, render_page


@dataclass(frozen=True)
class Row:
    member: Membership
    chosen: str  # the role in its form
    made: list[Token]  # their CI tokens
    expect: str

    @property
    def loses_tokens(self) -> bool:
        """With any other role. A group that gives admin outweighs the role given here."""
        return bool(self.made) and self.member.role == Role.ADMIN != self.member.sso_role


def index(request: HttpRequest, refusal: Refusal | None = None) -> HttpResponse:
    actor = actor_of(request)
    roles, found = access.roles(actor), teams.visible(actor).prefetch_related("memberships")
    rows = [(team, roles.get(team.pk)) for team in found]
    form = forms.TeamForm(posted_to(request, "team-add"))
    return render_page(request, "teams", refusal, rows=rows, form=form)


@action(index, "teams")
def add(request: HttpRequest) -> HttpResponse:
    team = teams.create(actor_of(request), **cleaned(forms.TeamForm(request.POST)))
    return redirect("team", team.pk)


def show(request: HttpRequest, pk: int, refusal: Refusal | None = None) -> HttpResponse:
    actor = actor_of(request)
    team = teams.find(actor, pk)
    manages, posted = access.manages(actor, team), posted_to(request, "member-set") or {}
    live = list(tokens.visible(actor).filter(user__ci__team=team).order_by("-pk"))
    everyone = []
    for member in teams.members_of(team):
        name = member.user.username
        made = [each for each in live if each.created_by == name and each.state == "active"]
        chosen = posted.get("role", "") if posted.get("user") == name else member.role
        everyone.append(
            Row(
                member, chosen, made, settings_fingerprints.member(member.user, member, made).expect
            )
        )
    managers = User.objects.filter(
        Q(is_superuser=True) | Q(memberships__team=team, memberships__role=Role.ADMIN),
        is_active=True,
    )
    return render_page(
        request,
        "team",
        refusal,
        team=team,
        manages=manages,
        managers=set(managers.values_list("username", flat=True)),
        shown=settings_fingerprints.team(team) if actor.is_operator else None,
        people=[row for row in everyone if not hasattr(row.member.user, "ci")],
        machines=[row for row in everyone if hasattr(row.member.user, "ci")],
        roles=Role.values,
        ci_roles=members.CI_ROLES,
        tokens=live,
        environments=environments.visible(actor).filter(team=team).prefetch_related("namespaces"),
        has_clusters=actor.is_operator and Cluster.objects.exists(),
        member_form=forms.MemberForm(posted_to(request, "member-add"), auto_id="member-%s"),
        ci_form=forms.CiAccountForm(posted_to(request, "ci-add"), auto_id="ci-%s"),
        token_form=forms.CiTokenForm(posted_to(request, "ci-token-add"), auto_id="token-%s"),
        environment_form=forms.EnvironmentForm(posted_to(request, "environment-add")),
    )


@action(show, "team")
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    teams.delete(actor_of(request), pk, expected(request))
    messages.success(request, "The team is deleted.")
    return redirect("teams")


@action(show, "team")
def add_member(request: HttpRequest, pk: int) -> str:
    actor = actor_of(request)
    team, values = teams.find(actor, pk), cleaned(forms.MemberForm(request.POST))
    return f"{members.add(actor, team, values['user'], values['role'])}."


@action(show, "team")
def set_member(request: HttpRequest, pk: int) -> str:
    actor, began = actor_of(request), timezone.now()
    team, values = teams.find(actor, pk), cleaned(forms.MemberForm(request.POST))
    member = members.set_role(actor, team, values["user"], values["role"], **_options(request))
    revoked = ci_tokens.revoked_since(member.user, began)
    if member.role != values["role"]:
        return f"{member} for as long as their SSO group gives that role.{revoked}"
    return f"{member}.{revoked}"


@action(show, "team")
def remove_member(request: HttpRequest, pk: int, user: int) -> HttpResponse:
    actor, began = actor_of(request), timezone.now()
    team = teams.find(actor, pk)
    removed = members.remove(actor, team, user, **_options(request))
    revoked = ci_tokens.revoked_since(removed, began)
    messages.success(request, f"{removed} is no longer in team {team}.{revoked}")
    return redirect("teams") if removed == actor.user else redirect("team", pk)


def _options(request: HttpRequest) -> dict[str, Any]:
    ticked = {name: name in request.POST for name in ("force", "keep_tokens")}
    return {**ticked, "expect": expected(request)}


@action(show, "team")
def add_ci_account(request: HttpRequest, pk: int) -> str:
    actor = actor_of(request)
    team, values = teams.find(actor, pk), cleaned(forms.CiAccountForm(request.POST))
    return f"CI account {teams.add_ci_account(actor, team, **values)} is added. Give it a token."


@action(show, "team")
def add_token(request: HttpRequest, pk: int) -> HttpResponse:
    actor = actor_of(request)
    team, values = teams.find(actor, pk), cleaned(forms.CiTokenForm(request.POST))
    issued = tokens.create(actor, values.pop("account"), **values)
    return render_page(request, "token", None, issued=issued, team=team)


@action(show, "team")
def revoke_token(request: HttpRequest, pk: int, token: int) -> str:
    return f"Token {tokens.revoke(actor_of(request), token)} is revoked."


@action(show, "team")
def add_environment(request: HttpRequest, pk: int) -> str:
    actor = actor_of(request)
    team = teams.find(actor, pk)
    # First, so that the form's errors tell nobody else which clusters there are.
    with audit_log.refusals_recorded(actor, "add environments"):
        access.require_operator(actor, "add environments")
    values = cleaned(forms.EnvironmentForm(request.POST))
    added = environments.create(actor, team.name, values.pop("cluster").name, **values)
    return f"Environment {added} is added."
