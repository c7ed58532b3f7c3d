from tests.support.rig import V1, V2


def test_a_release_is_previewed_and_sent_exactly_as_previewed(cast, line):
    line.build()
    line.apply("prod", f"eu.example/{V1}")
    source = line.succeed()
    path = f"releases/{source.pk}/forward/"

    preview = cast.releaser.post(f"{path}preview/")
    (shown,) = preview["releases"]
    assert (shown["environment"], shown["from_release"]) == ("prod", source.pk)
    assert shown["preview"]["images"] == {"app": f"eu.example/{V2}"}
    other_plan = {"plan": [{"replicas": "100%", "approvals": 1}], "expect": preview["expect"]}
    assert cast.releaser.refused("POST", path, other_plan)[:2] == (409, "stale")
    assert cast.releaser.refused("POST", path, {"plan": "nameless"})[:2] == (400, "plan")

    sent = cast.releaser.post(path, {"expect": preview["expect"]}, 201)
    assert (sent["group"], sent["skipped"]) == (None, [])
    assert [row["images"] for row in sent["releases"]] == [shown["preview"]["images"]]
    assert "keeps its repository, and takes only :v2" in sent["notes"][0]
    assert cast.releaser.refused("POST", path)[:2] == (409, "nothing_to_send")
