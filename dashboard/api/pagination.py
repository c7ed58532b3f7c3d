import re

from rest_framework import exceptions
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request

from dashboard.services.common.errors import BadInput

PAGE_SIZE = 50
MAX_LIMIT = 500


class NewestFirstPagination(CursorPagination):
    ordering = "-id"
    page_size = PAGE_SIZE
    page_size_query_param = "limit"
    max_page_size = MAX_LIMIT

    def decode_cursor(self, request: Request) -> Cursor | None:
        """Make every invalid cursor a 400. With DRF alone, some give the first page or a 500."""
        refusal = BadInput(
            "cursor", "The cursor is not valid. Use the one in the previous page's `next`"
        )
        try:
            cursor = super().decode_cursor(request)
        except exceptions.NotFound:
            raise refusal from None
        if cursor and not re.fullmatch(r"[0-9]{1,18}", str(cursor.position)):
            raise refusal
        return cursor
