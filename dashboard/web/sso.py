"""django-allauth speaks OpenID Connect, and hands over here once it knows who has signed in.

Its own sign-up, email matching and pages are never reached, and it stores no provider's tokens.
"""

import logging
import re
from datetime import timedelta
from typing import Any, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET

from dashboard.services.accounts import passwords, sso
from dashboard.services.common.errors import BadInput, Conflict, NotFound, Refusal
from dashboard.web.requests import actor_of, address_of
from dashboard.web.views import account, signin
from dashboard.web.views.actions import action

PROVIDER = "sso"
SESSION = timedelta(hours=12)  # groups are read only at sign-in, so people must sign in again
# What allauth raises when a provider is unreachable (OSError) or its answers are malformed.
_BROKEN = (OSError, KeyError, TypeError, ValueError, AttributeError)

log = logging.getLogger(__name__)


@login_not_required
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    """A link, since the content security policy lets no form lead to another site."""
    _require_enabled()
    request.session.clear_expired()  # each start leaves a session, even if it goes no further
    try:
        return redirect(_provider_url(request, signin.next_page(request)))
    except Conflict as refusal:
        return _refuse(request, refusal)


@action(account.show, "account")
def link(request: HttpRequest) -> HttpResponse:
    _require_enabled()
    user = passwords.confirm(actor_of(request), request.POST.get("password", ""))
    context = {"url": _provider_url(request, "account", user.pk), "provider": settings.SSO_NAME}
    return render(request, "settings/link.html", context)


@login_not_required
@require_GET
def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    _require_enabled()
    try:
        response: HttpResponse = oidc.callback(request, provider_id)
    except _BROKEN as error:
        return _refuse(request, _unusable(error))
    return response


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> NoReturn:
        answer, state = sociallogin.account.extra_data, sociallogin.state
        try:
            person = sso.read(answer.get("id_token", {}), answer.get("userinfo", {}))
            if state.get("data") is None:
                user = sso.sign_in(person, address_of(request))
            elif isinstance(request.user, User) and request.user.pk == state["data"]:
                user = sso.link(request.user, person, address_of(request))
            else:
                raise BadInput("sso", "You are no longer signed in to the account to connect")
        except Refusal as refusal:
            raise ImmediateHttpResponse(_refuse(request, refusal)) from refusal
        auth.login(request, user)
        request.session.set_expiry(SESSION)
        if person.groups_withheld:
            messages.warning(request, f"You have no role from a group. {sso.WITHHELD}.")
        if state.get("data"):
            messages.success(request, f"From now on you sign in with {settings.SSO_NAME}.")
        raise ImmediateHttpResponse(redirect(state["next"]))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, exception: Exception | None = None, **more: Any
    ) -> NoReturn:
        refusal: Refusal
        if exception:
            refusal = _unusable(exception)
        elif "error" in request.GET:
            code = re.sub(r"[^a-z_]", "", request.GET["error"])[:40]
            refusal = BadInput("sso", f"The provider did not sign you in ({code})")
        else:
            refusal = BadInput("sso", "This sign-in has expired or began elsewhere. Start again")
        raise ImmediateHttpResponse(_refuse(request, refusal))


def _provider_url(request: HttpRequest, then: str, linking: int | None = None) -> str:
    provider = get_adapter().get_provider(request, PROVIDER)
    try:
        return str(provider.redirect(request, "login", next_url=then, data=linking).url)
    except _BROKEN as error:
        raise _unusable(error) from None


def _unusable(error: Exception) -> Conflict:
    # The error's text can quote the provider's answer, tokens and all, so only its code is used.
    code = re.search(r'"error":\s*"([a-z_]{1,40})"', str(error))
    cause = code[1] if code else type(error.__cause__ or error).__name__
    log.warning("The OpenID provider cannot be used: %s", cause)
    return Conflict("sso", f"The provider is unreachable or its answer was refused ({cause})")


def _refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    sso.record_failure(refusal.message, address_of(request))
    if request.user.is_authenticated:
        return account.show(request, refusal=refusal)
    return signin.page(request, refusal)


def _require_enabled() -> None:
    if not settings.SOCIALACCOUNT_PROVIDERS:
        raise NotFound("not_found", "Single sign-on is not set up here")
