"""Queries that are turned into SQL once, for the paths that every pass and approval takes.

Django takes several times longer to build a query than the database takes to answer it. A
decorated function is called once, with a placeholder for each argument, so it can hand its
arguments to the ORM but must not look at them or compute with them. No answer is ever kept.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, cast, get_origin
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models, transaction
from django.db.models import Expression, QuerySet
from django.db.models.sql import UpdateQuery

from dashboard.models.fields import VersionedJSONField

P = ParamSpec("P")
Row = TypeVar("Row")
Change = tuple[QuerySet[Any], dict[str, Any]]  # the rows, and their new values
_Params = dict[str, Any]

_FIELDS: dict[type, Callable[[], models.Field[Any, Any]]] = {
    bool: models.BooleanField,
    int: models.BigIntegerField,
    str: models.CharField,
    datetime: models.DateTimeField,
    UUID: models.UUIDField,
    list: VersionedJSONField,
}


class _Placeholder(Expression):
    def __init__(self, position: int, output_field: models.Field[Any, Any]) -> None:
        super().__init__(output_field)
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        return "%s", [self]

    def filled(self, arguments: Sequence[Any], connection: Any) -> Any:
        value = arguments[self.position]
        # An id from a URL may be too large for the database. As NULL, it matches no row.
        if isinstance(value, int) and value.bit_length() > 63:
            return None
        return self.output_field.get_db_prep_value(value, connection)


def select(build: Callable[P, Iterable[Row]]) -> Callable[P, list[Row]]:
    """`build` returns a queryset, and takes positional arguments of the types in `_FIELDS`."""

    @cache
    def compiled() -> tuple[Any, Any, str, _Params]:
        rows: Any = _built(build)
        compiler = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, params = _named(*compiler.as_sql())
        converters = compiler.get_converters([c[0] for c in compiler.select[: compiler.col_count]])
        compiler.get_converters = lambda columns: converters
        return rows, compiler, sql, params

    @wraps(build)
    def run(*arguments: Any) -> list[Row]:
        (rows, compiler, sql, params), connection = compiled(), connections[DEFAULT_DB_ALIAS]
        with connection.cursor() as cursor:
            cursor.execute(sql, _filled(params, arguments, connection))
            found = cursor.fetchall()
        if not found:
            return []
        # Django makes the objects. Threads share what was compiled, so each works on copies.
        compiler = _copy(compiler, connection=connection, execute_sql=lambda *a, **k: [found])
        query = _copy(rows.query, get_compiler=lambda *a, **k: compiler)
        return list(_copy(rows, _query=query))

    return cast(Callable[P, list[Row]], run)


def update(build: Callable[P, Change]) -> Callable[P, int]:
    """The decorated function returns the number of rows that matched."""

    @cache
    def compiled() -> tuple[str, _Params]:
        rows, values = _built(build)
        for name, value in values.items():
            if isinstance(value, _Placeholder):
                # The column's own field says how it is stored, such as encrypted.
                value.output_field = rows.model._meta.get_field(name)
        query: Any = rows.query.chain(UpdateQuery)
        query.add_update_values(values)
        return _named(*query.get_compiler(DEFAULT_DB_ALIAS).as_sql())

    @wraps(build)
    def run(*arguments: Any) -> int:
        (sql, params), connection = compiled(), connections[DEFAULT_DB_ALIAS]
        return _change(connection, sql, _filled(params, arguments, connection))

    return cast(Callable[P, int], run)


def save(row: models.Model, names: Iterable[str]) -> None:
    """Write these fields of a stored row, as `save(update_fields=names)` would."""
    connection, meta = connections[DEFAULT_DB_ALIAS], row._meta
    fields: list[Any] = [*map(meta.get_field, names), meta.pk]
    *columns, key = (f"{connection.ops.quote_name(field.column)} = %s" for field in fields)
    sql = f"UPDATE {connection.ops.quote_name(meta.db_table)} SET {', '.join(columns)} WHERE {key}"
    _change(
        connection, sql, [f.get_db_prep_save(f.pre_save(row, False), connection) for f in fields]
    )


def first(rows: Iterable[Row]) -> Row | None:
    return next(iter(rows), None)


def _change(connection: Any, sql: str, params: _Params | Sequence[Any]) -> int:
    with transaction.mark_for_rollback_on_error(), connection.cursor() as cursor:
        cursor.execute(sql, params)
        return int(cursor.rowcount)


def _copy(original: Any, **changes: Any) -> Any:
    twin = object.__new__(type(original))
    vars(twin).update(vars(original), **changes)
    return twin


def _built(build: Callable[..., Row]) -> Row:
    placeholders = []
    for position, parameter in enumerate(inspect.signature(build).parameters.values()):
        kind = parameter.annotation
        if get_origin(kind) not in (None, list):
            kind, _ = kind.__args__  # X | None
        placeholders.append(_Placeholder(position, _FIELDS[get_origin(kind) or kind]()))
    return build(*placeholders)


def _named(sql: str, params: Sequence[Any]) -> tuple[str, _Params]:
    """For SQLite, Django rewrites positional parameters with a slow search, on every execution."""
    named = {f"p{position}": value for position, value in enumerate(params)}
    return sql.replace("%%", "%%%%") % tuple(f"%({name})s" for name in named), named


def _filled(params: _Params, arguments: Sequence[Any], connection: Any) -> _Params:
    return {
        name: value.filled(arguments, connection) if isinstance(value, _Placeholder) else value
        for name, value in params.items()
    }
