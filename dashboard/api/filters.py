"""The query parameters of a list, as serializers.

django-filter is not used because it ignores an unknown filter, an empty value and a boolean that it
cannot read. A script with a typing error would then get every row, and act on all of them.
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

from django.db.models import Model, Q, QuerySet
from rest_framework import serializers

from dashboard.api.fields import KindField
from dashboard.api.pagination import MAX_LIMIT, PAGE_SIZE
from dashboard.api.request_serializers import StrictSerializer
from dashboard.services.common.access import Actor

Row = TypeVar("Row", bound=Model)


class FilterSerializer(StrictSerializer):
    """Each field that a subclass adds is a filter on the model's field of the same name.

    To filter on something else, map the field's name in `lookups` to an ORM lookup, or to a
    function that takes the actor and the value and returns a `Q`.
    """

    lookups: ClassVar[Mapping[str, str | Callable[[Actor, Any], Q]]] = {}

    cursor = serializers.CharField(
        required=False, help_text="The cursor from the previous page's `next`."
    )
    limit = serializers.IntegerField(
        min_value=1,
        default=PAGE_SIZE,
        help_text=f"The page size. A page has at most {MAX_LIMIT} rows.",
    )

    @classmethod
    def filter_queryset(
        cls, rows: QuerySet[Row], query: Mapping[str, Any], actor: Actor
    ) -> QuerySet[Row]:
        for name, value in query.items():
            if name not in ("cursor", "limit"):
                lookup = cls.lookups.get(name, name)
                condition = Q((lookup, value)) if isinstance(lookup, str) else lookup(actor, value)
                rows = rows.filter(condition)
        return rows


class NameFilterSerializer(FilterSerializer):
    name = serializers.CharField(required=False)


class TeamAndNameFilterSerializer(NameFilterSerializer):
    lookups = {"team": "team__name"}

    team = serializers.CharField(required=False)


class TargetFilterSerializer(NameFilterSerializer):
    cluster = serializers.CharField(required=False)
    namespace = serializers.CharField(required=False)
    kind = KindField(required=False)
