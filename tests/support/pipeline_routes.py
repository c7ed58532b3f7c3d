"""What each page about pipelines answers to each role, in the format of `routes`."""

from tests.support.routes import ADMINS_ACT, NO_POST, RELEASERS, RELEASERS_ACT, SIGNED_IN, TEAM

ADMINS = (*ADMINS_ACT[:5], 200)
MATRIX = {
    "pipelines": (None, SIGNED_IN, NO_POST),
    "pipeline": ("pipeline", TEAM, NO_POST),
    "pipeline-add": ("team", ADMINS, ADMINS_ACT),
    "pipeline-edit": ("pipeline", ADMINS, ADMINS_ACT),
    "pipeline-delete": ("pipeline", TEAM, ADMINS_ACT),
    "forward": ("release", RELEASERS, RELEASERS_ACT),
    "group-forward": ("group", RELEASERS, RELEASERS_ACT),
}
