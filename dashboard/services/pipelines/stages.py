"""Which environments come before and after an environment, in all of its team's pipelines."""

from collections import defaultdict
from dataclasses import dataclass

from django.db.models import Prefetch

from dashboard.models import Environment, Stage


@dataclass(frozen=True)
class Neighbour:
    """An environment in the stage just before or after."""

    environment: Environment
    stage: Stage  # the earlier of the two stages, which has the soak time


class Order:
    """A team's pipelines, read once. Together they have no cycle."""

    def __init__(self, team_id: int) -> None:
        environments = Prefetch("environments", Environment.current.select_related("cluster"))
        stages = Stage.objects.filter(pipeline__team=team_id).prefetch_related(environments)
        self._earlier: dict[int, list[Neighbour]] = defaultdict(list)
        self._later: dict[int, list[Neighbour]] = defaultdict(list)
        previous: Stage | None = None
        for stage in stages.order_by("pipeline_id", "position"):
            if previous and previous.pipeline_id == stage.pipeline_id:
                self._link(previous, stage)
            previous = stage

    def earlier(self, environment_id: int) -> list[Neighbour]:
        return self._earlier[environment_id]

    def later(self, environment_id: int) -> list[Neighbour]:
        return self._later[environment_id]

    def all_earlier(self, environment_id: int) -> list[Environment]:
        """The environments of every stage before it, the nearest first."""
        found = [each.environment for each in self.earlier(environment_id)]
        for environment in found:
            before = (each.environment for each in self.earlier(environment.pk))
            found += [each for each in dict.fromkeys(before) if each not in found]
        return list(dict.fromkeys(found))

    def depth(self, environment_id: int) -> int:
        """How many stages come before it. Environments of equal depth never wait for each other."""
        depth, level = 0, {environment_id}
        while level := {each.environment.pk for pk in level for each in self.earlier(pk)}:
            depth += 1
        return depth

    def stage_of(self, environment_id: int) -> str:
        """A name that only the environments of one wave share. Blank outside any pipeline."""
        places = [(n.stage.pipeline_id, n.stage.position + 1) for n in self.earlier(environment_id)]
        places += [(n.stage.pipeline_id, n.stage.position) for n in self.later(environment_id)]
        return "{}/{}/{}".format(*min(places), self.depth(environment_id)) if places else ""

    def _link(self, stage: Stage, following: Stage) -> None:
        for before in stage.environments.all():
            for after in following.environments.all():
                self._earlier[after.pk].append(Neighbour(before, stage))
                self._later[before.pk].append(Neighbour(after, stage))
