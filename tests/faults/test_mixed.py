"""The mixed run. `make mixed SEEDS="1 2 3"` is its long form.

The seed fixes the workload, its conditions and the draws. Timing is up to the machine.
"""

import os

import pytest

from tests.faults.mixing import Mix
from tests.support.kinds import KINDS

SEEDS = os.environ.get("MIXED_SEEDS", "").split()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", [*KINDS, "Deployment"])
@pytest.mark.parametrize("seed", SEEDS or ["0"])
def test_every_promise_holds_on_a_bad_day(kube, transactional_db, request, kind, seed):
    Mix(kube, kind, request.node.callspec.id).run(events=40 if SEEDS else 12)
