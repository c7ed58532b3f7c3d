"""What each call takes and answers, declared once.

`Endpoint` reads and writes through these shapes and `openapi` describes them, so the schema cannot
drift from the code. Only `openapi` imports drf-spectacular, and only when the schema is asked for.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rest_framework.serializers import BaseSerializer

from dashboard.api.inputs import Input, Paged

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operation:
    """Decorates a handler, whose docstring becomes the call's description."""

    id: str  # generated clients name their functions after it, so it never changes
    summary: str
    role: str  # the least that may call it; the services enforce it
    answer: type[BaseSerializer[Any]] | None = None  # of one row, if the call is paged
    status: int = 200
    body: type[Input] | None = None
    query: type[Input] = Input
    # For an answer that is not JSON: each media type, and its name in `plan_schema` if it has one.
    files: Mapping[str, str | None] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)  # each with its description
    answer_headers: Mapping[str, str] = field(default_factory=dict)
    # What it answers, with a 200, to `dry_run: true` in the body.
    dry_run: type[BaseSerializer[Any]] | None = None
    refusals: tuple[int, ...] = ()  # beyond those that every call of its sort can get

    @property
    def paged(self) -> bool:
        return issubclass(self.query, Paged)

    def __call__(self, handler: Handler) -> Handler:
        vars(handler)["operation"] = self
        return handler
