"""What people read in a chat."""

import json

import pytest

from dashboard.models import Delivery
from dashboard.outbound import message_text
from dashboard.services.common.access import CONSOLE
from dashboard.services.notifications import channels
from tests.support.deliveries import send_after, send_due
from tests.support.pages import MOVING, a_release, ended, template

PATH = "registry.example.com/a-rather-long-organisation/a-rather-long-project/services"


@pytest.fixture
def read(shop, receiver):
    """Gives the title and the lines of the only message."""
    channels.add(CONSOLE, shop.team, "chat", "apprise", f"json://{receiver.address}/")

    def only_message():
        [message] = receiver.messages
        return [message["title"], *message["message"].splitlines()]

    return only_message


def test_a_message_names_the_environment_the_author_and_both_versions(shop, read):
    release = a_release(shop, started_by="ci", author="ann")
    send_due()
    assert read() == [
        "Approval needed: Deployment shop/web in prod",
        f"Release {release.pk}: Batch 1 needs 1 approval",
        "Environment: prod",
        "Change: app=app:v1 → v2",
        "Author: ann",
        "Started by: ci",
        f"https://releases.example.com/releases/{release.pk}/",
    ]


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("app:v1", "app:v1", "no new image, still app=app:v1"),
        ("host:5000/app", "host:5000/app:v2", "app=host:5000/app → v2"),
        ("a/app:v1", "b/app:v1", "app=a/app:v1 → b/app:v1"),
        ("app:v1", f"app@sha256:{'ab' * 32}", "app=app:v1 → sha256:abababababab"),
    ],
)
def test_a_change_of_image_is_short(shop, read, old, new, change):
    a_release(shop, previous=template(old), template=template(new))
    send_due()
    assert {f"Change: {change}", "Author: not known"} <= set(read())


def test_a_scale_release_names_both_sizes(shop, read):
    a_release(shop, change="scale", from_replicas=10, to_replicas=20)
    send_due()
    assert "Change: 10 → 20 replicas" in read()


def test_a_merged_message_puts_failures_first(shop, read):
    web = a_release(shop, commit="abc123", author="ann", **ended())
    failed = ended() | {"outcome": "rolled_back", "cause_code": "crash", "cause": "A pod crashed"}
    worker = a_release(shop, "worker", commit="abc123", author="bob", **failed)
    send_after(10)
    assert read() == [
        "Finished: 2 releases of commit abc123 in prod",
        "Results: 1 rolled back, 1 succeeded",
        "Environment: prod",
        "Commit: abc123",
        "Author: ann, bob",
        f"Release {worker.pk}: Deployment shop/worker, app:v1 → v2. A pod crashed",
        f"Release {web.pk}: Deployment shop/web, app:v1 → v2. Every batch is released and ready",
        "https://releases.example.com/?q=abc123",
    ]


@pytest.mark.parametrize("halt", ["", "Very long. " * 100], ids=["asking", "halted"])
def test_forty_releases_fit_into_a_chat_message(shop, read, halt):
    for n in range(40):
        images = {"previous": f"{PATH}/s{n}:{'a' * 40}", "template": f"{PATH}/s{n}:{'b' * 40}"}
        fields = {name: template(image) for name, image in images.items()}
        fields |= MOVING | {"halt_code": "crash", "halt": f"{n} {halt}"} if halt else {}
        a_release(shop, f"service-{n}", commit="c" * 40, author=f"author-{n}", **fields)
    send_after(10)
    lines = read()
    listed = [line for line in lines if line.startswith("Release ")]
    assert "Deployment shop/service-0, s0:aaaaaaaaaaaa → bbbbbbbbbbbb" in listed[0]
    assert lines[-2] == f"And {40 - len(listed)} more"
    assert len("\n\n".join(lines)) < 2000


def test_no_field_of_a_merged_message_can_mention_anyone(shop, read):
    for n in range(2):
        fields = {"halt_code": "crash", "halt": f"@all {n}", "template": template("@all")}
        a_release(shop, "@all", commit="@all) <x>", author="@all", **fields)
    send_after(10)
    assert message_text.without_markup("@all") in read()[0]
    assert not set("@<") & set("".join(read()))


def test_a_message_that_an_earlier_version_stored_is_still_sent(shop, read, admin):
    stored = """{"event": "finished", "at": "2026-03-02T09:15:04+00:00", "team": "shop",
        "cluster": "eu", "workload": "Deployment shop/web", "text": "Done", "actor": "",
        "comment": "", "batch": 2, "url": null, "release": {"id": 42, "state": "succeeded",
        "reason_code": "succeeded", "environment": "prod", "images": {"app": "web:2"},
        "replicas": null, "started_by": "ann"}}"""
    a_release(shop, **ended())
    Delivery.objects.update(message=json.loads(stored))
    channels.change(admin, shop.team.channels.get().pk, environments=["prod"])
    send_due()
    assert read() == [
        "Succeeded: Deployment shop/web in prod",
        "Release 42: Done",
        "Environment: prod",
        "Change: app=web:2",
        "Author: ann",
    ]
