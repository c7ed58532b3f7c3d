from datetime import timedelta

import pytest

from dashboard.engine import groups, upstream
from dashboard.models import Cluster


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(groups, "GATHER", timedelta(seconds=2))
    monkeypatch.setattr(upstream, "HEAD_START", timedelta(seconds=1))
    # No watcher runs here, and on a busy machine a test outlasts what counts as fresh.
    monkeypatch.setattr(Cluster, "STALE_AFTER", timedelta(hours=1))
