"""Put the environments of several teams in pipeline order, in one query."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

from dashboard.models import Environment, Stage


@dataclass(frozen=True)
class Column:
    environment: Environment
    # The environments that a version passes before this one. None if it is in no pipeline.
    earlier: frozenset[int] | None


def columns_of(environments: Collection[Environment]) -> list[Column]:
    """By team, each after its earlier stages. Those in no pipeline come last."""
    stages = Stage.objects.filter(environments__in=environments)
    rows = list(stages.values_list("pipeline", "position", "environments"))
    earlier: dict[int, set[int]] = {environment: set() for _, _, environment in rows}
    for (pipeline, position, first), (same, later, second) in product(rows, rows):
        if pipeline == same and position < later:
            earlier[second].add(first)
    for between, after in product(earlier, earlier):  # pipelines that share an environment
        if between in earlier[after]:
            earlier[after] |= earlier[between]
    return sorted(
        (Column(e, frozenset(earlier[e.pk]) if e.pk in earlier else None) for e in environments),
        key=lambda column: (
            column.environment.team.name,
            column.earlier is None,
            len(column.earlier or ()),
            column.environment.name,
        ),
    )
