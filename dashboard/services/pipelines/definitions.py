"""Read a pipeline's stages as people write them, and refuse those that cannot work."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product

from dashboard.plans.field import Field
from dashboard.plans.parse import parse_duration
from dashboard.plans.plan import PlanError
from dashboard.plans.scalars import format_duration
from dashboard.services.common.errors import BadInput

MAX_STAGES = 20


@dataclass(frozen=True)
class StageSpec:
    environments: tuple[str, ...]  # kept in sorted order, so that equal stages compare equal
    soak: int = 0  # seconds
    auto_forward: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "environments", tuple(sorted(self.environments)))

    def __str__(self) -> str:
        options = [f"soak {format_duration(self.soak)}"] if self.soak else []
        options += ["sends on automatically"] if self.auto_forward else []
        return " + ".join(self.environments) + (f" ({', '.join(options)})" if options else "")


def in_words(stages: Sequence[StageSpec]) -> str:
    return " → ".join(map(str, stages))


def read_soak(given: object, number: int) -> int:
    """The soak of stage `number`, in seconds. Text needs a unit: who types 30 means minutes."""
    try:
        seconds = parse_duration(0 if given in (None, "") else given)
    except PlanError as error:
        raise BadInput("soak", f"The soak of stage {number}: {error}") from error
    if seconds and isinstance(given, str) and not any(map(str.isalpha, given)):
        raise BadInput("soak", f"The soak of stage {number} needs a unit, as in {seconds}m")
    return seconds


def check(stages: Sequence[StageSpec], team: str, known: Sequence[str]) -> None:
    """`known` are the team's environments. Another team's is refused like one that is unknown."""
    for number, stage in enumerate(stages, 1):
        if not stage.environments:
            raise BadInput("empty_stage", f"Stage {number} has no environment")
        for name in stage.environments:
            if name not in known:
                raise BadInput(
                    "environment",
                    f"Team {team} has no environment {Field(name).shown}, which stage {number} "
                    f"names. It has: {', '.join(known) or 'none'}",
                )
        name, times = Counter(stage.environments).most_common(1)[0]
        if times > 1:
            raise BadInput("environment", f"Stage {number} names {name} more than once")
    _check_each_once(stages)
    if not 2 <= len(stages) <= MAX_STAGES:
        text = f"A pipeline needs at least two stages, and at most {MAX_STAGES}"
        raise BadInput("stages", f"{text}. This one has {len(stages)}")


def _check_each_once(stages: Sequence[StageSpec]) -> None:
    first: dict[str, int] = {}
    for number, stage in enumerate(stages, 1):
        for name in stage.environments:
            if first.setdefault(name, number) != number:
                raise BadInput(
                    "cycle",
                    f"{name} is in stages {first[name]} and {number}. That is a cycle: it would "
                    "wait for itself",
                )


def check_no_cycle(pipelines: Mapping[str, Sequence[StageSpec]]) -> None:
    """Refuse a team's pipelines, given by name, if together they make a cycle."""
    orderer: dict[tuple[str, str], str] = {}
    graph = TopologicalSorter[str]()
    for name, stages in pipelines.items():
        for stage, following in pairwise(stages):
            for earlier, later in product(stage.environments, following.environments):
                orderer.setdefault((earlier, later), name)
                graph.add(later, earlier)
    try:
        graph.prepare()
    except CycleError as error:
        steps = (f"{a} is before {b} in {orderer[a, b]}" for a, b in pairwise(error.args[1]))
        text = "The team's pipelines would make a cycle, in which no version can start"
        raise BadInput("cycle", f"{text}: {'; '.join(steps)}") from None
