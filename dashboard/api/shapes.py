"""Fields and serializers for answers, which carry enough to be described in the schema."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Union, cast, get_args, get_origin, get_type_hints

from rest_framework import serializers

AnyField = serializers.Field[Any, Any, Any, Any]

_PLAIN: dict[type, type[AnyField]] = {
    bool: serializers.BooleanField,
    int: serializers.IntegerField,
    float: serializers.FloatField,
    str: serializers.CharField,
    datetime: serializers.DateTimeField,
}
_hints = cache(get_type_hints)
_built = threading.local()


def shown(
    shape: type[serializers.BaseSerializer[Any]], values: Iterable[object], context: dict[str, Any]
) -> list[Any]:
    """Building a serializer's fields takes longer than using them, so each thread keeps its own."""
    kept = vars(_built).setdefault("serializers", {})
    serializer = kept[shape] = kept.get(shape) or shape(context={})
    serializer.context.update(context)
    try:
        return [serializer.to_representation(value) for value in values]
    finally:
        serializer.context.clear()


class Json(serializers.JSONField):
    """JSON that passes as it is. `hint` is its type, or its name in `plan_schema`."""

    def __init__(self, hint: object, **options: Any) -> None:
        self.hint = hint
        super().__init__(**options)


class Derived(AnyField):
    """What `find` makes of the object; without it, the value given to `Endpoint.answer`."""

    def __init__(
        self, child: AnyField, find: Callable[[Any], object] | None = None, **options: Any
    ) -> None:
        self.child, self.find = child, find
        super().__init__(**options)
        child.bind("", self)  # type: ignore[arg-type]

    def get_attribute(self, instance: object) -> object:
        return self.find(instance) if self.find else self.context[self.field_name or ""]

    def to_representation(self, value: object) -> object:
        return self.child.to_representation(value)


class Mirror(serializers.Serializer[Any]):
    """Every field of the dataclass `of`, and any declared besides."""

    of: ClassVar[type]

    def get_fields(self) -> dict[str, AnyField]:
        declared, hints = super().get_fields(), _hints(self.of)
        names = [each.name for each in fields(self.of)]
        return {name: declared.get(name) or field_for(hints[name]) for name in names} | declared


def field_for(hint: Any, **options: Any) -> AnyField:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (UnionType, Union):
        [other] = set(arguments) - {NoneType}
        return field_for(other, allow_null=True, **options)
    if origin in (list, tuple, Sequence):
        return serializers.ListField(child=field_for(arguments[0]), **options)
    if origin in (dict, Mapping):
        return serializers.DictField(child=field_for(arguments[1]), **options)
    if origin is Literal:
        return word(arguments, **options)
    if is_dataclass(hint):
        return _mirror_of(cast(type, hint))(**options)
    if issubclass(hint, Enum):
        return word(hint, **options)
    return _PLAIN[hint](**options)


def word(known: Iterable[Any], **options: Any) -> serializers.ChoiceField:
    """In an answer, the schema lists these as known so far, and allows others."""
    return serializers.ChoiceField([str(each) for each in known], **options)


@cache
def _mirror_of(of: type) -> type[Mirror]:
    return type(of.__name__, (Mirror,), {"of": of})
