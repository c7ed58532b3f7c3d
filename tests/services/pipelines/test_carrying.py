import pytest

from dashboard.services.common.errors import Conflict
from dashboard.services.pipelines.carrying import Origin, carry

DIGEST = "sha256:" + "a" * 64


def origin(*history, later=()):
    """The last of `history` is the release, and the one before it is what it replaced."""
    return Origin("staging", history[-1], history[-2], [*history, *later])


def carried(source, present):
    return carry(source, present, present)


@pytest.mark.parametrize(
    ("new", "present", "wanted"),
    [
        ("dev.example/shop/web:v2", "dev.example/shop/web:v1", "dev.example/shop/web:v2"),
        ("dev.example/shop/web:v2", "eu.example:5000/web:v1", "eu.example:5000/web:v2"),
        ("dev.example:5000/web:v2", "eu.example/a/b/web", "eu.example/a/b/web:v2"),
        (f"dev.example/web@{DIGEST}", "eu.example/web:v1", f"eu.example/web@{DIGEST}"),
        (f"web:v2@{DIGEST}", "eu.example/web:v1", f"eu.example/web:v2@{DIGEST}"),
        ("dev.example/web:v2", f"eu.example/web:v1@{DIGEST}", "eu.example/web:v2"),
    ],
)
def test_the_target_keeps_its_repository_and_takes_the_tag_or_digest(new, present, wanted):
    found = carried(origin({"app": "dev.example/shop/web:v1"}, {"app": new}), {"app": present})
    assert found.images == {"app": wanted}
    assert any("keeps its repository" in note for note in found.notes) == (wanted != new)


def test_a_renamed_image_is_sent_only_where_the_old_repository_was_shared():
    source = origin({"app": "shop/web:v1"}, {"app": "shop/store:v2"})
    assert carried(source, {"app": "shop/web:v1"}).images == {"app": "shop/store:v2"}
    with pytest.raises(Conflict, match="those are different images"):
        carried(source, {"app": "mirror/web:v1"})


def test_containers_that_only_one_side_has_are_named_and_left_alone():
    source = origin({"app": "web:v1"}, {"app": "web:v2", "debug": "shell:1"})
    found = carried(source, {"app": "web:v1", "proxy": "envoy:3"})
    assert found.images == {"app": "web:v2"}
    assert found.notes == [
        "It has no container debug, so shell:1 is not sent",
        "Container proxy is not in staging, and keeps envoy:3",
    ]


def test_a_container_with_another_name_is_known_by_its_image_unless_two_fit():
    source = origin({"staging-web": "web:v1"}, {"staging-web": "web:v2"})
    assert carried(source, {"prod-web": "web:v1"}).images == {"prod-web": "web:v2"}
    assert carried(source, {"one": "web:v1", "two": "web:v1"}).images == {}


@pytest.mark.parametrize(("proxy", "sent"), [("envoy:1", True), ("envoy:9", False)])
def test_an_image_that_the_release_left_alone_is_sent_only_to_a_target_that_is_behind(proxy, sent):
    source = origin(
        {"app": "web:v1", "proxy": "envoy:1"},
        {"app": "web:v1", "proxy": "envoy:2"},
        {"app": "web:v2", "proxy": "envoy:2"},
    )
    found = carried(source, {"app": "web:v1", "proxy": proxy})
    assert found.images == {"app": "web:v2"} | ({"proxy": "envoy:2"} if sent else {})
    assert bool(found.notes) != sent


def test_an_image_that_came_later_in_the_earlier_stage_is_never_replaced():
    v1, v2, v3 = ({"app": f"web:v{number}"} for number in (1, 2, 3))
    for source in (origin(v1, v2, later=[v3]), origin(v1, v2, v3, v2)):
        with pytest.raises(Conflict, match="It has web:v3, which came after web:v2 in staging"):
            carried(source, v3)


def test_an_unknown_image_is_replaced_only_if_it_is_older_than_the_release():
    source, fix = origin({"app": "web:v1"}, {"app": "web:v2"}), {"app": "web:fix"}
    assert carry(source, fix, fix).images == {"app": "web:v2"}
    with pytest.raises(Conflict, match="It may be a hotfix"):
        carry(source, fix, {"app": "web:v1"})
