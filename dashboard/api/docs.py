"""The schema, and the page that shows it. They hold no private data, so they need no login.

`SpectacularAPIView` is not used because it generates the schema again for each request, and anyone
may send one. Importing drf-spectacular's views would also load the generator into every process.
"""

import json
import threading
from functools import cache

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

# Requests that arrive together wait for one generation.
_generating = threading.Lock()


@login_not_required
@require_safe
def schema(request: HttpRequest) -> HttpResponse:
    with _generating:
        return HttpResponse(_document(), content_type="application/json")


@login_not_required
@require_safe
def page(request: HttpRequest) -> HttpResponse:
    return render(request, "api/docs.html")


@cache
def _document() -> bytes:
    # Imported here because most processes never serve the schema.
    from dashboard.api import openapi

    return json.dumps(openapi.generate()).encode()
