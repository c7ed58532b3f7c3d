"""Signing in with a password, and out."""

from datetime import timedelta

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.csrf import csrf_exempt, csrf_protect
from django.views.decorators.http import require_safe

from dashboard.services.accounts import passwords
from dashboard.services.common.errors import Refusal
from dashboard.web.forms.settings import SignInForm
from dashboard.web.requests import actor_of, address_of, cleaned

BROWSER_COOKIE = "rolloutweb_browser"


@login_not_required
def sign_in(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return page(request)
    try:
        values, mark = cleaned(SignInForm(request.POST)), request.COOKIES.get(BROWSER_COOKIE, "")
        user = passwords.sign_in(values["username"], values["password"], address_of(request), mark)
    except Refusal as refusal:
        return page(request, refusal)
    auth.login(request, user)
    request.session.clear_expired()
    response = HttpResponseRedirect(next_page(request))
    response.set_cookie(
        BROWSER_COOKIE,
        passwords.mark_browser(user),
        max_age=timedelta(days=365),
        path=reverse("login"),
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


@login_not_required
@csrf_exempt
def sign_out(request: HttpRequest) -> HttpResponse:
    """Someone who is signed out already has nothing to protect, and no reason to come back here."""
    if not request.user.is_authenticated:
        return redirect("login")
    return _sign_out(request) if request.method == "POST" else redirect("home")


@csrf_protect
def _sign_out(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    auth.logout(request)
    passwords.sign_out(actor)
    return redirect("login")


@require_safe
def still_signed_in(request: HttpRequest) -> HttpResponse:
    """A page asks this before it sends what was typed. Another user's session is of no use."""
    user = str(request.user.pk)
    return HttpResponse(status=204 if request.GET.get("user", user) == user else 401)


def page(request: HttpRequest, refusal: Refusal | None = None) -> HttpResponse:
    context = {
        "form": SignInForm(request.POST or None) if settings.PASSWORD_LOGIN else None,
        "provider": settings.SOCIALACCOUNT_PROVIDERS and settings.SSO_NAME,
        "next": next_page(request),
        "unsent": "unsent" in request.GET,
        "refusal": refusal,
    }
    return render(request, "login.html", context, status=refusal.status if refusal else 200)


def next_page(request: HttpRequest) -> str:
    """Only ever a page of this site, and one that can be opened."""
    wanted = request.POST.get("next") or request.GET.get("next", "")
    local = wanted.startswith("/") and wanted.isprintable()
    local &= not wanted.startswith(reverse("logout"))
    return wanted if local and url_has_allowed_host_and_scheme(wanted, None) else reverse("home")
