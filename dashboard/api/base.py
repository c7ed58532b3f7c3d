"""The base class of the API's views.

The views are plain `APIView`s. DRF's generic views and viewsets save models through serializers,
but here every change is made by a service, which checks the role and writes the audit row.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

from django.db.models import QuerySet
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from dashboard.api.filters import FilterSerializer, Row
from dashboard.api.operations import Operation
from dashboard.api.pagination import NewestFirstPagination
from dashboard.api.parsing import read_body, read_query
from dashboard.api.request_serializers import StrictSerializer
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, NotFound


class BaseAPIView(APIView):
    """Validates and responds with the serializers that the handler's `@Operation` names."""

    @property
    def actor(self) -> Actor:
        return cast(Actor, self.request.auth)

    @property
    def operation(self) -> Operation:
        return cast(Operation, getattr(self, str(self.request.method).lower()).operation)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # PostgreSQL raises an error if a query contains a NUL.
        if any("\0" in str(value) for value in kwargs.values()):
            raise NotFound("not_found", "A name cannot contain a NUL character")
        # A call that ignored `?dry_run=true` would make a change that the caller did not want.
        if request.query_params and hasattr(self, "operation") and self.operation.query is None:
            raise BadInput("unknown_field", "This call takes no query parameters")

    def validated_body(self) -> dict[str, Any]:
        assert self.operation.body
        return _validate(self.operation.body, read_body(self.request))

    def validated_query(self) -> dict[str, Any]:
        assert self.operation.query
        return _validate(self.operation.query, read_query(self.request))

    def respond(self, instance: object = None, **context: object) -> Response:
        """Serialize `instance`. The serializer finds the keyword arguments in its `context`."""
        if self.operation.response is None:
            return Response(status=self.operation.status)
        serializer = self.operation.response(instance, context={"request": self.request, **context})
        return Response(serializer.data, self.operation.status)

    def paginate(
        self, rows: QuerySet[Row], prepare: Callable[[list[Row]], Sequence[object]] = list
    ) -> Response:
        """Respond with one page of the rows that match the query's filters.

        `prepare` turns the page's rows into the objects that the serializer takes.
        """
        filters, paginator = self.operation.query, NewestFirstPagination()
        assert filters is not None
        assert issubclass(filters, FilterSerializer)
        rows = filters.filter_queryset(rows, self.validated_query(), self.actor)
        page = paginator.paginate_queryset(rows, self.request, self) or []
        return self.page_response(prepare(page), paginator.get_next_link())

    def page_response(self, rows: Sequence[object], next_url: str | None) -> Response:
        assert self.operation.response
        serializer = self.operation.response(rows, many=True, context={"request": self.request})
        return Response({"results": serializer.data, "next": next_url})


class UnknownRouteView(APIView):
    """Gives an unknown route the API's JSON error, in place of the site's HTML page."""

    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        hint = "" if request.path.endswith("/") else ". Every route ends with a slash"
        raise NotFound("unknown_route", f"The API has no route {request.path[:200]!r}{hint}")


def get_or_404(rows: QuerySet[Row], pk: int, noun: str) -> Row:
    if row := rows.filter(pk=pk).first():
        return row
    raise NotFound("not_found", f"There is no {noun} {pk} in your teams")


def _validate(serializer_class: type[StrictSerializer], data: dict[str, Any]) -> dict[str, Any]:
    serializer = serializer_class(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
