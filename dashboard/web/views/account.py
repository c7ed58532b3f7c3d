"""One's own password and API tokens."""

from django.conf import settings
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse

from dashboard.services.accounts import passwords, tokens, users
from dashboard.services.common.errors import Refusal
from dashboard.web.forms.settings import PasswordForm, TokenForm
from dashboard.web.requests import actor_of, cleaned
from dashboard.web.views.actions import action, posted_to, render_page


def show(request: HttpRequest, refusal: Refusal | None = None) -> HttpResponse:
    actor = actor_of(request)
    assert actor.user
    local = users.kind_of(actor.user) == "local"
    password_form = PasswordForm(posted_to(request, "password"))
    return render_page(
        request,
        "account",
        refusal,
        tokens=tokens.visible(actor).filter(user=actor.user).order_by("-pk"),
        token_form=TokenForm(posted_to(request, "token-add")),
        password_form=password_form if local and settings.PASSWORD_LOGIN else None,
        can_link=local and settings.SOCIALACCOUNT_PROVIDERS,
        provider=settings.SSO_NAME,
        lapse=settings.SSO_TOKENS_LAPSE.days,
    )


@action(show, "account")
def change_password(request: HttpRequest) -> str:
    values = cleaned(PasswordForm(request.POST))
    passwords.change(actor_of(request), values["current"], values["new"])
    assert isinstance(request.user, User)
    update_session_auth_hash(request, request.user)
    return "Your password is changed, and your other browsers are signed out."


@action(show, "account")
def add_token(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    issued = tokens.create(actor, actor.name, **cleaned(TokenForm(request.POST)))
    # Not by a redirect and a message, which would store the secret in the session.
    return render_page(request, "token", None, issued=issued)


@action(show, "account")
def revoke_token(request: HttpRequest, token: int) -> str:
    return f"Token {tokens.revoke(actor_of(request), token)} is revoked."
