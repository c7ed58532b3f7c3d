import pytest
from django.utils import timezone

from dashboard.models.checks import CheckRun
from dashboard.outbound.measurement import measure
from dashboard.services.checks import endpoints
from dashboard.services.common.access import CONSOLE
from tests.support.rig import Rig


class Measuring(Rig):
    """Plays the outbound worker too."""

    worker_is_up = True

    def step(self):
        super().step()
        due = CheckRun.objects.filter(due_at__lte=timezone.now())
        for run_id in due.values_list("pk", flat=True) if self.worker_is_up else ():
            measure(run_id)


@pytest.fixture
def rig(kube, transactional_db, receiver):
    rig = Measuring(kube)
    endpoints.save(CONSOLE, rig.environment, "ci", "hook", receiver.url)
    return rig


@pytest.fixture(autouse=True)
def loopback_allowed(loopback_allowed):
    """Applies to every test in this folder."""
