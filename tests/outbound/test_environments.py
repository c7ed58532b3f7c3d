"""Channels that are limited to environments."""

import pytest
from django.db import transaction

from dashboard.models import Delivery
from dashboard.services.audit import audit_log
from dashboard.services.clusters import clusters, environments
from dashboard.services.common.access import CONSOLE, CONTROLLER
from dashboard.services.notifications import channels
from tests.support.deliveries import send_after, send_due
from tests.support.pages import a_release, a_workload, ended


@pytest.fixture
def staging(shop):
    return clusters.give_namespaces(CONSOLE, shop.cluster, shop.team, "staging", ["test"])


@pytest.fixture
def limited(hook, staging, admin):
    return channels.change(admin, hook.channel.pk, environments=["staging"])


def test_it_gets_tests_and_the_events_of_its_environments_only(
    shop, staging, limited, receiver, admin
):
    channels.send_test(admin, limited.pk)
    for environment, namespace in ((shop, "shop"), (staging, "test")):
        a_release(environment)
        held = a_workload(environment, namespace=namespace)
        with transaction.atomic():
            audit_log.record(CONTROLLER, "bypassed", "Unpaused", team=shop.team, workload=held)
    send_due()
    assert [(each["event"], each["environment"]) for each in receiver.messages] == [
        ("test", ""),
        ("approval_needed", "staging"),
        ("bypassed", "staging"),
    ]


def test_removing_its_only_environment_does_not_widen_it(shop, staging, limited):
    environments.remove(CONSOLE, staging.pk)
    a_release(shop)
    assert not Delivery.objects.exists()


def test_narrowing_a_channel_also_stops_its_unsent_messages(shop, staging, hook, receiver, admin):
    a_release(shop, **ended())
    a_release(shop, commit="abc123", **ended())
    channels.change(admin, hook.channel.pk, environments=["staging"])
    send_after(10)
    assert receiver.messages == []
    assert set(Delivery.objects.values_list("state", "error")) == {
        ("dropped", "The channel no longer covers this environment")
    }


def test_a_halt_does_not_quote_an_earlier_stage(shop, staging, hook, receiver, admin):
    channels.change(admin, hook.channel.pk, environments=["prod"])
    a_release(shop, halt_code="upstream_failed", halt="Release 7 failed in staging")
    send_due()
    [request] = receiver.received
    assert b"upstream_failed" in request.body
    assert b"staging" not in request.body
