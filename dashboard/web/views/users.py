"""Users, for operators."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from dashboard.services.accounts import ci_tokens, tokens, users
from dashboard.services.common import settings_fingerprints
from dashboard.services.common.errors import BadInput, Refusal
from dashboard.web.forms.settings import UserChangeForm, UserForm
from dashboard.web.requests import actor_of, cleaned, search_words
from dashboard.web.views.actions import action, expected, posted_to, render_page


def index(request: HttpRequest, refusal: Refusal | None = None) -> HttpResponse:
    found = users.visible(actor_of(request))
    for word in search_words(request):
        found = found.filter(username__icontains=word)
    form = UserForm(posted_to(request, "user-add"))
    return render_page(request, "users", refusal, users=found, form=form)


@action(index, "users")
def add(request: HttpRequest) -> HttpResponse:
    values = cleaned(UserForm(request.POST))
    values["password"] = values["password"] or None
    user = users.create_user(actor_of(request), **values)
    messages.success(request, f"User {user} is added. Give them a role on a team's page.")
    return redirect("user", user.pk)


def show(request: HttpRequest, pk: int, refusal: Refusal | None = None) -> HttpResponse:
    actor = actor_of(request)
    person, live = users.find(actor, pk), tokens.visible(actor).order_by("-pk")
    made = list(ci_tokens.made_by(person))
    return render_page(
        request,
        "user",
        refusal,
        person=person,
        tokens=live.filter(user=person) | live.filter(created_by=person.username),
        made=made,
        made_as_operator=list(ci_tokens.made_as_operator(person)),
        shown=settings_fingerprints.user(person, made),
        form=UserChangeForm(posted_to(request, "user-change")) if settings.PASSWORD_LOGIN else None,
    )


@action(show, "user")
def change(request: HttpRequest, pk: int) -> str:
    values = cleaned(UserChangeForm(request.POST))
    if "password" in request.POST and not values["password"]:
        raise BadInput("password", "Type the new password")
    values["password"] = values["password"] or None
    began = timezone.now()
    user = users.change_user(actor_of(request), pk, **values, expect=expected(request))
    return f"User {user} is changed.{ci_tokens.revoked_since(user, began)}"


@action(show, "user")
def revoke_token(request: HttpRequest, pk: int, token: int) -> str:
    return f"Token {tokens.revoke(actor_of(request), token)} is revoked."
