"""The Celery app. Its messages are only hints, so none is stored, acknowledged late or restored."""

import os

import django
from celery import Celery
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "rolloutweb.settings")
django.setup()

from dashboard.services.common import bus  # noqa: E402

# Celery's Django fix-up would connect to the database anew for every task.
app = Celery(
    "rolloutweb", include=["dashboard.controller.tasks", "dashboard.outbound.tasks"], fixups=[]
)
app.conf.update(
    broker_url=bus.broker_url(settings.REDIS_URL),
    broker_transport_options={"ack_emulation": False, "health_check_interval": 10},
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_ignore_result=True,
    # A pass mostly waits for the cluster, and a thread costs far less memory than a process.
    worker_pool="threads",
    # Under any limit, a thread pool that has reached it waits for the event loop's next timeout.
    worker_prefetch_multiplier=0,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
)
