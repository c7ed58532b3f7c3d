"""Where a pipeline does less than people may expect of it. Reads only the database."""

from dataclasses import dataclass

from dashboard.engine.values import Reason
from dashboard.models import Namespace, Pipeline, Workload
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.workloads import workload_status
from dashboard.services.workloads.workload_status import WorkloadStatus


@dataclass(frozen=True)
class Unheld:
    """A workload of a later stage that an outside change would reach without waiting."""

    environment: str
    workload: Workload
    why: str


@dataclass(frozen=True)
class Gaps:
    unheld: list[Unheld]
    warnings: list[Reason]


def of(actor: Actor, pipeline: Pipeline) -> Gaps:
    statuses = workload_status.of(actor, _later_workloads(actor, pipeline))
    unheld = [Unheld(s.environment, s.workload, _why(s)) for s in statuses if not s.held]
    unheld.sort(key=lambda each: each.environment)
    warnings = []
    if count := len(unheld):
        subject = "1 workload in a later stage is"
        if count > 1:
            subject = f"{count} workloads in later stages are"
        text = "Only a hold makes a change from kubectl, Helm or GitOps wait for the stage before"
        warnings.append(Reason("unheld", f"{subject} not held. {text}"))
    *_, last = pipeline.stages.all()
    if last.soak or last.auto_forward:
        text = (
            "A soak or automatic sending has no effect on the last stage. Set it on the stage "
            "that a version leaves"
        )
        warnings.append(Reason("last_stage", text))
    return Gaps(unheld, warnings)


def _later_workloads(actor: Actor, pipeline: Pipeline) -> list[Workload]:
    _, *stages = pipeline.stages.all()
    later = {each.pk: each.cluster_id for stage in stages for each in stage.environments.all()}
    given = Namespace.objects.filter(cluster__in=later.values())
    owners = {(row.cluster_id, row.name): row.environment_id for row in given}

    def owner_of(workload: Workload) -> int | None:
        named = owners.get((workload.cluster_id, workload.namespace))
        return named or owners.get((workload.cluster_id, Namespace.ALL))

    nearby = access.workloads(actor).filter(cluster__in=later.values())
    return [workload for workload in nearby if owner_of(workload) in later]


def _why(status: WorkloadStatus) -> str:
    if status.hold is None:
        return "It has no hold"
    return status.unprotected or status.workload.notice or "Its hold is not in force yet"
