"""Team shop's environments, for tests of pipelines and of sending a version on."""

from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from dashboard.services.pipelines import pipelines
from dashboard.services.pipelines.pipelines import StageSpec


def add_environments(beside, *names):
    """In the cluster and team of `beside`. Each has one namespace, of its own name."""
    return [clusters.give_namespaces(CONSOLE, beside.cluster, beside.team, n, [n]) for n in names]


def stages(text, **options):
    """From "staging > eu us". The options go to the first stage."""
    first, *rest = (tuple(stage.split()) for stage in text.split(">"))
    return [StageSpec(first, **options), *map(StageSpec, rest)]


def a_pipeline(team, text, name="main", **options):
    return pipelines.save(CONSOLE, team, name, stages(text, **options))
