"""A team's `pipelines` in the configuration file."""

from dataclasses import dataclass

from dashboard.models import Environment, Pipeline, Team
from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.services.common.access import Actor
from dashboard.services.installation.config_values import Report, about, named, once, required
from dashboard.services.pipelines import definitions, pipelines
from dashboard.services.pipelines.definitions import StageSpec


@dataclass(frozen=True)
class PipelineEntry:
    at: Field
    name: str
    stages: list[StageSpec]


def read(section: Field) -> list[PipelineEntry]:
    entries = [*map(_pipeline, section.items("pipeline"))]
    once("this pipeline", [(each.at, each.name) for each in entries])
    return entries


def _pipeline(entry: Field) -> PipelineEntry:
    entry.only(("name", "stages"))
    entry, name = named(entry, "pipeline")
    stages = entry["stages"].items("stage")
    return PipelineEntry(entry, name, [_stage(each, at) for at, each in enumerate(stages, 1)])


def _stage(entry: Field, number: int) -> StageSpec:
    entry.only(("environments", "soak", "autoForward"))
    entry.refuse_empty(("soak", "autoForward"))
    names = tuple(map(required, entry["environments"].items("environment")))
    with about(soak := entry["soak"]):
        seconds = definitions.read_soak(required(soak), number) if soak.given else 0
    return StageSpec(names, seconds, scalars.flag(entry["autoForward"]))


def apply(actor: Actor, team: Team, entries: list[PipelineEntry], report: Report) -> None:
    """Replace all the pipelines in one step. The caller holds `access.lock_accounts`.

    One at a time, they could form a cycle on the way. An open release could also find itself
    with no earlier stage for a moment, and ask for approval.
    """
    before = {each.name: pipelines.specs_of(each) for each in team.pipelines.all()}
    changed = [each for each in entries if before.get(each.name) != each.stages]
    if not changed:
        return
    environments = Environment.current.filter(team=team).values_list("name", flat=True)
    after = {name: before[name] for name in sorted(before.keys() - {e.name for e in changed})}
    for entry in changed:
        after[entry.name] = entry.stages
        with about(entry.at):
            definitions.check(entry.stages, team.name, list(environments))
            definitions.check_no_cycle(after)
    with pipelines.reaching_open_releases(team):
        for entry in changed:
            old = team.pipelines.filter(name=entry.name).first()
            pipelines.write(actor, old or Pipeline(team=team), entry.name, entry.stages)
            verb, words = "change" if old else "add", definitions.in_words(entry.stages)
            report.changes.append(f"team {team}: {verb} pipeline {entry.name}: {words}")
