"""Add, change and delete a team's pipelines."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

from django.db import transaction
from django.db.models import QuerySet

from dashboard.models import Environment, Pipeline, Team
from dashboard.services.audit import audit_log
from dashboard.services.common import access, bus
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import Conflict, NotFound
from dashboard.services.common.names import check_slug
from dashboard.services.common.settings_fingerprints import Shown
from dashboard.services.pipelines import definitions
from dashboard.services.pipelines.definitions import StageSpec as StageSpec
from dashboard.services.policy import open_releases

_WITH_STAGES = "stages__environments"


def visible(actor: Actor) -> QuerySet[Pipeline]:
    return access.pipelines(actor).prefetch_related(_WITH_STAGES)


def find(actor: Actor, pipeline_id: int) -> Pipeline:
    if pipeline := visible(actor).filter(pk=pipeline_id).first():
        return pipeline
    raise NotFound("not_found", f"There is no pipeline {pipeline_id} in your teams")


def specs_of(pipeline: Pipeline) -> list[StageSpec]:
    return [
        StageSpec(tuple(each.name for each in row.environments.all()), row.soak, row.auto_forward)
        for row in pipeline.stages.all()
    ]


def shown(pipeline: Pipeline) -> Shown:
    now = f"It is now {pipeline}: {definitions.in_words(specs_of(pipeline))}"
    return Shown("The pipeline", now)


def create(
    actor: Actor, team: Team, name: str, stages: Sequence[StageSpec], comment: str = ""
) -> Pipeline:
    with _changing(actor, team, "add a pipeline"):
        return _store(actor, Pipeline(team=team), name, stages, comment)


def save(actor: Actor, team: Team, name: str, stages: Sequence[StageSpec]) -> Pipeline:
    """Create the pipeline, or replace the stages of the one that has this name."""
    with _changing(actor, team, "save a pipeline"):
        check_slug(name, "pipeline")
        pipeline = team.pipelines.filter(name=name).first() or Pipeline(team=team)
        return _store(actor, pipeline, name, stages, "")


def edit(
    actor: Actor,
    pipeline_id: int,
    name: str,
    stages: Sequence[StageSpec],
    comment: str = "",
    expect: str | None = None,
) -> Pipeline:
    """A blank name keeps the present one."""
    with _changing(actor, find(actor, pipeline_id).team, "change a pipeline"):
        pipeline = find(actor, pipeline_id)
        shown(pipeline).require(expect)
        return _store(actor, pipeline, name or pipeline.name, stages, comment)


def delete(actor: Actor, pipeline_id: int, comment: str = "", expect: str | None = None) -> None:
    team = find(actor, pipeline_id).team
    with _changing(actor, team, "delete a pipeline"):
        pipeline = find(actor, pipeline_id)
        shown(pipeline).require(expect)
        stages = specs_of(pipeline)
        summary = f"Pipeline {pipeline} was deleted. It was {definitions.in_words(stages)}"
        data = {"before": _recorded(pipeline.name, stages), "after": None}
        with reaching_open_releases(team):
            pipeline.delete()
        audit_log.record(actor, "pipeline_deleted", summary, team=team, comment=comment, data=data)


def require_in_none(environment: Environment) -> None:
    """Refuse to remove a stage's environment. The caller holds `access.lock_accounts`.

    The next stage would stop waiting for it, and only the team's admins may decide that.
    """
    if names := _names_with(environment):
        raise Conflict(
            "in_pipeline",
            f"Environment {environment} is a stage of pipeline {names}. "
            f"An admin of team {environment.team} must take it out of there first",
        )


def note_on_loss(environment: Environment) -> str:
    """What to add to the record that the environment has lost a namespace."""
    if names := _names_with(environment):
        return f". The workloads there are no longer in a stage of pipeline {names}"
    return ""


def _names_with(environment: Environment) -> str:
    return " and ".join(map(str, Pipeline.objects.filter(stages__environments=environment)))


@contextmanager
def _changing(actor: Actor, team: Team, doing: str) -> Iterator[None]:
    with audit_log.refusals_recorded(actor, doing, team=team), transaction.atomic():
        # Two saves at once could each add half of a cycle, or add an environment being removed.
        access.lock_accounts()
        access.require_admin(actor, team, doing)
        yield


@contextmanager
def reaching_open_releases(team: Team) -> Iterator[None]:
    locked = open_releases.lock(team)
    yield
    open_releases.reconsider(locked)
    bus.announce(team.pk)


def _store(
    actor: Actor, pipeline: Pipeline, name: str, stages: Sequence[StageSpec], comment: str
) -> Pipeline:
    team = pipeline.team
    environments = Environment.current.filter(team=team).values_list("name", flat=True)
    others = Pipeline.objects.filter(team=team).exclude(pk=pipeline.pk or 0)
    by_name = {other.name: specs_of(other) for other in others.prefetch_related(_WITH_STAGES)}
    check_slug(name, "pipeline")
    definitions.check(stages, team.name, list(environments))
    if name in by_name:
        raise Conflict("name_taken", f"Team {team} has a pipeline {name} already")
    definitions.check_no_cycle({**by_name, name: stages})

    if pipeline.pk and (pipeline.name, specs_of(pipeline)) == (name, list(stages)):
        return pipeline
    with reaching_open_releases(team):
        write(actor, pipeline, name, stages, comment)
    # Read again, because `pipeline` may have its former stages cached.
    return (
        Pipeline.objects.select_related("team").prefetch_related(_WITH_STAGES).get(pk=pipeline.pk)
    )


def write(
    actor: Actor, pipeline: Pipeline, name: str, stages: Sequence[StageSpec], comment: str = ""
) -> None:
    """Store and audit stages that have been checked. Call it in `reaching_open_releases`."""
    team = pipeline.team
    before = _recorded(pipeline.name, specs_of(pipeline)) if pipeline.pk else None
    pipeline.name = name
    pipeline.save()
    pipeline.stages.all().delete()
    for position, spec in enumerate(stages):
        stage = pipeline.stages.create(
            position=position, soak=spec.soak, auto_forward=spec.auto_forward
        )
        stage.environments.set(Environment.current.filter(team=team, name__in=spec.environments))
    done = "changed" if before else "added"
    summary = f"Pipeline {name} was {done}: {definitions.in_words(stages)}"
    data = {"before": before, "after": _recorded(name, stages)}
    audit_log.record(actor, f"pipeline_{done}", summary, team=team, comment=comment, data=data)


def _recorded(name: str, stages: Sequence[StageSpec]) -> dict[str, object]:
    return {"name": name, "stages": [asdict(stage) for stage in stages]}
