"""What applies to every page."""

import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode, urlsplit

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme

from dashboard.models.sealing import TemplateUnreadable
from dashboard.services.common.errors import Refusal
from dashboard.web.requests import is_background


class LoginRequired(LoginRequiredMiddleware):
    def handle_no_permission(  # type: ignore[override]
        self, request: HttpRequest, view_func: Callable[..., Any]
    ) -> HttpResponse:
        # A script would follow the redirect and take the sign-in page for its answer.
        if is_background(request):
            return HttpResponse(status=401)
        if request.method != "POST":
            return super().handle_no_permission(request, view_func)
        # A form is not sent again after signing in, so lead back to the page that it was on.
        came_from = request.headers.get("Referer", "")
        if url_has_allowed_host_and_scheme(came_from, request.get_host()):
            back = urlsplit(came_from)._replace(scheme="", netloc="").geturl()
        else:
            back = request.get_full_path()
        return redirect(f"{reverse('login')}?{urlencode({'next': back, 'unsent': 1})}")


class ContentPolicy(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> Any:
        response.headers.setdefault("Content-Security-Policy", settings.CONTENT_SECURITY_POLICY)
        # Back must not bring up an old gate, or a team's data after signing out.
        response.headers.setdefault("Cache-Control", "no-store")
        return response


class RefusalPages(MiddlewareMixin):
    """Shows a refusal on its own page, if the view did not show it in a form."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Refusal):
            return None
        page = "404.html" if error.status == 404 else "403.html"
        context = {"refusal": error.message, "for_role": error.code == "role"}
        return render(request, page, context, status=error.status)


class ClientAddress(MiddlewareMixin):
    """Finds the client's address behind the configured number of proxies."""

    def process_request(self, request: HttpRequest) -> None:
        # Each proxy appends one entry. Earlier entries come from the client and may be false.
        hops = request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")
        if 0 < settings.PROXIES <= len(hops):
            hop = hops[-settings.PROXIES].strip()
            with_port = re.fullmatch(r"\[(.+)\](?::\d+)?|([\d.]+):\d+", hop)
            bare = (with_port[1] or with_port[2]) if with_port else hop
            with suppress(ValueError):
                request.META["REMOTE_ADDR"] = str(ipaddress.ip_address(bare.partition("%")[0]))


class UnreadablePage(MiddlewareMixin):
    """Replaces a page that needs a pod template which no key can decrypt."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, TemplateUnreadable):
            return None
        return render(request, "unreadable.html", {"cause": str(error)}, status=409)
