"""`@Operation` declares what an API call takes and returns.

It has the job of drf-spectacular's `@extend_schema`, whose arguments only the schema generator can
read. `BaseAPIView` reads an `Operation` too. So a handler cannot use other serializers than the
schema shows, and a call that declares no query refuses one before its handler runs.
`@extend_schema` would also load the generator, about 4 MB, into every process.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeVar

from rest_framework.serializers import BaseSerializer

from dashboard.api.filters import FilterSerializer
from dashboard.api.request_serializers import StrictSerializer

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operation:
    """Decorates a view's handler. The handler's docstring becomes the call's description."""

    id: str  # Never change it: generated clients name their functions after it.
    summary: str
    _: KW_ONLY
    role: str  # The lowest role that may call it. This is documentation; the service enforces it.
    query: type[StrictSerializer] | None = None
    body: type[StrictSerializer] | None = None
    response: type[BaseSerializer[Any]] | None = None  # For a list, the serializer of one row.
    status: int = 200

    # The remaining fields only describe the call in the schema.
    # The response, with status 200, to `dry_run: true` in the body.
    dry_run_response: type[BaseSerializer[Any]] | None = None
    # For a download: each media type, with its component in `plan_schema` if it has one.
    files: Mapping[str, str | None] = field(default_factory=dict)
    # Header names, with their descriptions.
    headers: Mapping[str, str] = field(default_factory=dict)
    response_headers: Mapping[str, str] = field(default_factory=dict)
    # Statuses to list in addition to those that `OperationSchema` gives every call.
    error_statuses: tuple[int, ...] = ()

    @property
    def paginated(self) -> bool:
        return self.query is not None and issubclass(self.query, FilterSerializer)

    def __call__(self, handler: Handler) -> Handler:
        vars(handler)["operation"] = self
        return handler
