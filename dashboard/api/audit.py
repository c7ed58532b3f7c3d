from dataclasses import asdict

from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework_dataclasses.serializers import DataclassSerializer

from dashboard.api.base import BaseAPIView
from dashboard.api.fields import IdField, StrictChoiceField
from dashboard.api.filters import FilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.pagination import MAX_LIMIT
from dashboard.api.request_serializers import PeriodSerializer, StrictSerializer
from dashboard.downloads import download
from dashboard.models import AuditEvent
from dashboard.services.audit import exports, history, reports

_FILES = dict.fromkeys(each.partition(";")[0] for each in exports.FORMATS.values())


class AuditSearchSerializer(PeriodSerializer):
    release = IdField(required=False)
    actor = serializers.CharField(required=False, help_text="A user name.")
    action = serializers.CharField(required=False, help_text="Such as `approve` or `refused`.")
    team = serializers.CharField(required=False)
    cluster = serializers.CharField(required=False)
    workload = serializers.CharField(required=False, help_text="`web`, `shop/web` or `deploy/web`.")


class FileFormatSerializer(StrictSerializer):
    format = StrictChoiceField(list(exports.FORMATS), default="csv")


class AuditFilterSerializer(AuditSearchSerializer, FilterSerializer):
    cursor = IdField(required=False, help_text="The cursor from the previous page's `next`.")  # type: ignore[assignment]


class AuditExportQuerySerializer(AuditSearchSerializer, FileFormatSerializer):
    pass


class TemplateChangeFilterSerializer(PeriodSerializer, FilterSerializer):
    lookups = {"since": "at__gte", "until": "at__lt"}


class TemplateChangeExportQuerySerializer(PeriodSerializer, FileFormatSerializer):
    pass


class AuditEventSerializer(serializers.ModelSerializer[AuditEvent]):
    data = serializers.DictField(help_text="Details, which depend on the action.")  # type: ignore[assignment]

    class Meta:
        model = AuditEvent
        fields = history.COLUMNS


class TemplateChangeSerializer(DataclassSerializer[reports.Line]):
    class Meta:
        dataclass = reports.Line
        ref_name = "TemplateChange"


class AuditListView(BaseAPIView):
    @Operation(
        "listAudit",
        "Search the audit history",
        role="viewer",
        query=AuditFilterSerializer,
        response=AuditEventSerializer,
    )
    def get(self, request: Request) -> Response:
        query = self.validated_query()
        cursor, size = query.pop("cursor", None), min(query.pop("limit"), MAX_LIMIT)
        page = history.page(self.actor, history.Search(**query), cursor, size)
        here = request.build_absolute_uri()
        link = replace_query_param(here, "cursor", page.next) if page.next else None
        return self.page_response(page.rows, link)


class AuditExportView(BaseAPIView):
    @Operation(
        "exportAudit",
        "Download the audit history",
        role="viewer",
        query=AuditExportQuerySerializer,
        files=_FILES,
    )
    def get(self, request: Request) -> StreamingHttpResponse:
        """Oldest first, with the fields that `GET audit/` has."""
        query = self.validated_query()
        form = query.pop("format")
        rows = map(history.values, history.everything(self.actor, history.Search(**query)))
        return download(request._request, "audit", form, history.COLUMNS, rows)


class TemplateChangeListView(BaseAPIView):
    @Operation(
        "listTemplateChanges",
        "List an environment's template changes, and how each was approved",
        role="viewer",
        query=TemplateChangeFilterSerializer,
        response=TemplateChangeSerializer,
    )
    def get(self, request: Request, pk: int) -> Response:
        environment = reports.environment(self.actor, pk)
        rows = reports.changes(environment)
        return self.paginate(rows, lambda page: reports.lines(environment, page))


class TemplateChangeExportView(BaseAPIView):
    @Operation(
        "exportTemplateChanges",
        "Download an environment's template changes",
        role="viewer",
        query=TemplateChangeExportQuerySerializer,
        files=_FILES,
    )
    def get(self, request: Request, pk: int) -> StreamingHttpResponse:
        environment, query = reports.environment(self.actor, pk), self.validated_query()
        rows = reports.changes(environment, query.get("since"), query.get("until"))
        lines, name = map(asdict, reports.every_line(environment, rows)), f"changes-{environment}"
        return download(request._request, name, query["format"], reports.COLUMNS, lines)
