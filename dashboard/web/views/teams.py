"""Teams: their members, CI accounts and environments."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.models import Cluster, Role
from dashboard.services import access, audit, environments, members, teams, tokens
from dashboard.services.errors import Refusal
from dashboard.web import settings_forms as forms
from dashboard.web.requests import actor_of, cleaned
from dashboard.web.views.actions import action, shown, typed


def index(request: HttpRequest, refusal: Refusal | None = None) -> HttpResponse:
    actor = actor_of(request)
    roles, found = access.roles(actor), teams.visible(actor).prefetch_related("memberships")
    rows = [(team, roles.get(team.pk)) for team in found]
    form = forms.TeamForm(typed(request, "team-add"))
    return shown(request, "teams", refusal, rows=rows, form=form)


@action(index, "teams")
def add(request: HttpRequest) -> HttpResponse:
    team = teams.create(actor_of(request), **cleaned(forms.TeamForm(request.POST)))
    return redirect("team", team.pk)


def show(request: HttpRequest, pk: int, refusal: Refusal | None = None) -> HttpResponse:
    actor = actor_of(request)
    team = teams.find(actor, pk)
    everyone = list(teams.members_of(team))
    return shown(
        request,
        "team",
        refusal,
        team=team,
        manages=access.manages(actor, team),
        people=[member for member in everyone if not hasattr(member.user, "ci")],
        machines=[member for member in everyone if hasattr(member.user, "ci")],
        roles=Role.values,
        ci_roles=members.CI_ROLES,
        tokens=tokens.visible(actor).filter(user__ci__team=team).order_by("-pk"),
        environments=environments.visible(actor).filter(team=team).prefetch_related("namespaces"),
        has_clusters=actor.is_operator and Cluster.objects.exists(),
        member_form=forms.MemberForm(typed(request, "member-set"), auto_id="member-%s"),
        ci_form=forms.CiAccountForm(typed(request, "ci-add"), auto_id="ci-%s"),
        token_form=forms.CiTokenForm(typed(request, "ci-token-add"), auto_id="token-%s"),
        environment_form=forms.EnvironmentForm(typed(request, "environment-add")),
    )


@action(show, "team")
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    teams.delete(actor_of(request), pk)
    messages.success(request, "The team is deleted.")
    return redirect("teams")


@action(show, "team")
def set_member(request: HttpRequest, pk: int) -> str:
    actor = actor_of(request)
    team, values = teams.find(actor, pk), cleaned(forms.MemberForm(request.POST))
    member = members.set_role(
        actor, team, values["user"], values["role"], force="force" in request.POST
    )
    if member.role != values["role"]:
        return f"{member.user} stays {member.role} for as long as their SSO group gives that role."
    return f"{member}."


@action(show, "team")
def remove_member(request: HttpRequest, pk: int, user: int) -> HttpResponse:
    actor = actor_of(request)
    team = teams.find(actor, pk)
    removed = members.remove(actor, team, user, force="force" in request.POST)
    messages.success(request, f"{removed} is no longer in team {team}.")
    return redirect("teams") if removed == actor.user else redirect("team", pk)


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
    return shown(request, "token", None, issued=issued, team=team)


@action(show, "team")
def revoke_token(request: HttpRequest, pk: int, token: int) -> str:
    return f"Token {tokens.revoke(actor_of(request), token)} is revoked."


@action(show, "team")
def add_environment(request: HttpRequest, pk: int) -> str:
    actor = actor_of(request)
    team = teams.find(actor, pk)
    # First, so that the form's errors tell nobody else which clusters there are.
    with audit.refusals_recorded(actor, "add environments"):
        access.require_operator(actor, "add environments")
    values = cleaned(forms.EnvironmentForm(request.POST))
    added = environments.create(actor, team.name, values.pop("cluster").name, **values)
    return f"Environment {added} is added."
