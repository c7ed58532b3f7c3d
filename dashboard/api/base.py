"""What the endpoints share: the actor, strict input, paging, and the answer to an unknown route."""

import re
from collections.abc import Callable, Sequence
from typing import Any, cast

from django.db.models import QuerySet
from rest_framework import exceptions
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from dashboard.api.inputs import MAX_LIMIT, PAGE_SIZE, Input, Paged, Row, read_body, read_query
from dashboard.api.operations import Operation
from dashboard.api.shapes import shown
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, NotFound


class NewestFirst(CursorPagination):
    ordering = "-id"
    page_size = PAGE_SIZE
    page_size_query_param = "limit"
    max_page_size = MAX_LIMIT

    def decode_cursor(self, request: Request) -> Cursor | None:
        refusal = BadInput("cursor", "The cursor is not one that `next` gave")
        try:
            cursor = super().decode_cursor(request)
        except exceptions.NotFound:
            raise refusal from None
        if cursor and not re.fullmatch(r"[0-9]{1,18}", str(cursor.position)):
            raise refusal
        return cursor


class Endpoint(APIView):
    """Its handlers each have an `Operation`, which gives the shapes that they read and write."""

    @property
    def actor(self) -> Actor:
        return cast(Actor, self.request.auth)

    @property
    def operation(self) -> Operation:
        return cast(Operation, getattr(self, str(self.request.method).lower()).operation)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if any("\0" in str(value) for value in kwargs.values()):
            raise NotFound("not_found", "No name has a NUL")  # and PostgreSQL refuses to look
        # A call that ignored `?dry_run=true` would do what it was asked not to.
        if request.query_params and hasattr(self, "operation") and self.operation.query is Input:
            raise BadInput("unknown_field", "This call takes no query parameters")

    def body(self) -> dict[str, Any]:
        assert self.operation.body
        return self.operation.body.check(read_body(self.request))

    def query(self) -> dict[str, Any]:
        return self.operation.query.check(read_query(self.request))

    def answer(self, value: object = None, **given: object) -> Response:
        shape, context = self.operation.answer, {"request": self.request, **given}
        return Response(shape and shown(shape, [value], context)[0], self.operation.status)

    def page(
        self, rows: QuerySet[Row], prepare: Callable[[list[Row]], Sequence[object]] = list
    ) -> Response:
        """One page of the rows that pass the query's filters."""
        shape, paging = self.operation.query, NewestFirst()
        assert issubclass(shape, Paged)
        rows = shape.narrow(rows, self.query(), self.actor)
        found = paging.paginate_queryset(rows, self.request, self) or []
        return self.results(prepare(found), paging.get_next_link())

    def results(self, rows: Sequence[object], link: str | None) -> Response:
        assert self.operation.answer
        results = shown(self.operation.answer, rows, {"request": self.request})
        return Response({"results": results, "next": link})


class Unknown(APIView):
    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        hint = "" if request.path.endswith("/") else ". Every route ends with a slash"
        raise NotFound("unknown_route", f"The API has no route {request.path[:200]!r}{hint}")


def one(rows: QuerySet[Row], pk: int, what: str) -> Row:
    if row := rows.filter(pk=pk).first():
        return row
    raise NotFound("not_found", f"There is no {what} {pk} in your teams")
