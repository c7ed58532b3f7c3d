import os

from tests.support.postgres import new_database
from tests.support.server import Installation

# Of three checks and three messages, the first is due, the second queued and the third leased.
STORE_IN_OLD_COLUMNS = """
from datetime import timedelta
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
from dashboard.models import Channel, Cluster
from dashboard.services.accounts import users
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from tests.support.pages import a_release

team = users.ensure_team(CONSOLE, "shop")
shop = clusters.give_namespaces(CONSOLE, Cluster.objects.create(name="a"), team, "prod", ["shop"])
release, now = a_release(shop), timezone.now()
for name in "abc":
    release.check_runs.create(opening=1, batch=1, definition={}, state="running", due_at=now)
    channel = Channel.objects.create(team=team, name=name, sealed="")
    channel.deliveries.create(message={}, due_at=now)

apps = MigrationExecutor(connection).migrate([("dashboard", "0011_rolling_back")]).apps
runs, messages = (apps.get_model("dashboard", name).objects for name in ("CheckRun", "Delivery"))
later = now + timedelta(hours=1)
runs.filter(pk=2).update(queued_until=later)
runs.filter(pk=3).update(leased_until=later, attempts=1)
messages.filter(pk=2).update(busy_until=now)
messages.filter(pk=3).update(busy_until=later, due_at=later, attempts=1)
"""
DISPATCH_NOW_AND_LATER = """
from datetime import timedelta
from django.utils import timezone
from dashboard.services.checks import check_runs
from dashboard.services.common import bus
from dashboard.services.notifications import outbox

for moment in (timezone.now(), timezone.now() + timedelta(hours=2)):
    timezone.now, runs, messages = lambda: moment, [], []
    bus.send_measure = lambda pk: not runs.append(pk)
    bus.send_delivery = lambda pk: not messages.append(pk)
    check_runs.dispatch()
    outbox.dispatch()
    print(sorted(runs), sorted(messages))
"""


def test_pending_checks_and_messages_survive_and_keep_their_leases(tmp_path):
    url = os.environ.get("DATABASE_URL", "")
    database = {"DATABASE_URL": new_database(url)} if url.startswith("postgres") else {}
    installation = Installation(tmp_path / "data", **database).migrated()
    installation.python(STORE_IN_OLD_COLUMNS)
    sent_now, sent_later = installation.python(DISPATCH_NOW_AND_LATER).splitlines()
    assert (sent_now, sent_later) == ("[1, 2] [1, 2]", "[1, 2, 3] [1, 2, 3]")
