from dataclasses import asdict
from typing import Any

from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.shapes import Json, Mirror
from dashboard.downloads import download
from dashboard.models import AuditEvent
from dashboard.services.audit import exports, history, reports

_FILES = dict.fromkeys(each.partition(";")[0] for each in exports.FORMATS.values())


class Search(inputs.Period):
    release = inputs.number(required=False)
    actor = inputs.optional("A user name.")
    action = inputs.optional("Such as `approve` or `refused`.")
    team = inputs.optional()
    cluster = inputs.optional()
    workload = inputs.optional("`web`, `shop/web` or `deploy/web`.")


class Formatted(inputs.Input):
    format = inputs.Choice(list(exports.FORMATS), default="csv")


class AuditPage(Search, inputs.Paged):
    cursor = inputs.number(required=False, help_text="As it is in `next`.")  # type: ignore[assignment]


class AuditFile(Search, Formatted):
    pass


class ChangesPage(inputs.Period, inputs.Paged):
    lookups = {"since": "at__gte", "until": "at__lt"}


class ChangesFile(inputs.Period, Formatted):
    pass


class AuditEventShape(serializers.ModelSerializer[AuditEvent]):
    data = Json(dict[str, Any], help_text="Details, which depend on the action.")  # type: ignore[assignment]

    class Meta:
        model = AuditEvent
        fields = history.COLUMNS


class TemplateChangeShape(Mirror):
    of = reports.Line


class Audit(Endpoint):
    @Operation("listAudit", "Search the audit history", "viewer", AuditEventShape, query=AuditPage)
    def get(self, request: Request) -> Response:
        query = self.query()
        cursor, size = query.pop("cursor", None), min(query.pop("limit"), inputs.MAX_LIMIT)
        page = history.page(self.actor, history.Search(**query), cursor, size)
        here = request.build_absolute_uri()
        link = replace_query_param(here, "cursor", page.next) if page.next else None
        return self.results(page.rows, link)


class AuditExport(Endpoint):
    @Operation("exportAudit", "Download the audit history", "viewer", query=AuditFile, files=_FILES)
    def get(self, request: Request) -> StreamingHttpResponse:
        """Oldest first, with the fields that `GET audit/` has."""
        query = self.query()
        form = query.pop("format")
        rows = map(history.values, history.everything(self.actor, history.Search(**query)))
        return download(request._request, "audit", form, history.COLUMNS, rows)


class Changes(Endpoint):
    @Operation(
        "listTemplateChanges",
        "List an environment's template changes, and what let each through",
        "viewer",
        TemplateChangeShape,
        query=ChangesPage,
    )
    def get(self, request: Request, pk: int) -> Response:
        environment = reports.environment(self.actor, pk)
        rows = reports.changes(environment)
        return self.page(rows, lambda page: reports.lines(environment, page))


class ChangesExport(Endpoint):
    @Operation(
        "exportTemplateChanges",
        "Download an environment's template changes",
        "viewer",
        query=ChangesFile,
        files=_FILES,
    )
    def get(self, request: Request, pk: int) -> StreamingHttpResponse:
        environment, query = reports.environment(self.actor, pk), self.query()
        rows = reports.changes(environment, query.get("since"), query.get("until"))
        lines, name = map(asdict, reports.every_line(environment, rows)), f"changes-{environment}"
        return download(request._request, name, query["format"], reports.COLUMNS, lines)
