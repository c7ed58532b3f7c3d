"""A download that streams, for the pages and the API alike."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

from dashboard.services.audit import exports


def download(
    request: HttpRequest,
    name: str,
    form: str,
    columns: Sequence[str],
    rows: Iterable[exports.Values],
) -> StreamingHttpResponse:
    chunks = exports.encode(form, columns, rows)
    # Django reads an iterator of the other sort into memory, whole, before it sends a byte.
    content = _one_by_one(chunks) if isinstance(request, ASGIRequest) else chunks
    response = StreamingHttpResponse(content, content_type=exports.FORMATS[form])
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.{form}") or ""
    response["X-Accel-Buffering"] = "no"
    return response


async def _one_by_one(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await sync_to_async(lambda: next(chunks, b""))():
        yield chunk
