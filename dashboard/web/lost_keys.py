from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from dashboard.models.sealing import TemplateUnreadable


class UnreadablePage(MiddlewareMixin):
    """In place of a page that needs a pod template which no key opens."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, TemplateUnreadable):
            return None
        return render(request, "unreadable.html", {"cause": str(error)}, status=409)
