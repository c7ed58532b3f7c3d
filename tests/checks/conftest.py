import json

import pytest
from django.utils import timezone

from dashboard.models.checks import CheckRun
from dashboard.outbound.measurement import measure
from dashboard.services.checks import endpoints
from dashboard.services.common.access import CONSOLE
from tests.outbound.conftest import loopback_allowed, receiver, shop  # noqa: F401
from tests.support.rig import Rig
from tests.upkeep.conftest import back_up, command  # noqa: F401


def result(value, **besides):
    """What Prometheus sends for a query with one series."""
    data = {"resultType": "vector", "result": [{"metric": {}, "value": [0, str(value)]}]}
    return json.dumps({"status": "success", "data": data, **besides}).encode()


class Measuring(Rig):
    """Plays the outbound worker too."""

    worker_is_up = True

    def step(self):
        super().step()
        due = CheckRun.objects.filter(due_at__lte=timezone.now())
        for run_id in due.values_list("pk", flat=True) if self.worker_is_up else ():
            measure(run_id)


@pytest.fixture
def rig(kube, transactional_db, receiver):  # noqa: F811
    rig = Measuring(kube)
    endpoints.save(CONSOLE, rig.environment, "ci", "hook", receiver.url)
    return rig
