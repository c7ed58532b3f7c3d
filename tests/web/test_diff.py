import pytest

from dashboard.kube import masking
from dashboard.kube.masking import MASK
from dashboard.models import Role
from dashboard.services.releases import diffs
from tests.support.pages import a_release, signed_in, text

SECRET = "hunter2"
RANDOM = "q8Zr2LxV9mKd4TfB7wYc"


def spec(annotations=None, **container):
    containers = [{"name": "app", "image": "app:v1"} | container]
    return {"metadata": {"annotations": annotations}, "spec": {"containers": containers}}


def env(name, value):
    return spec(env=[{"name": name, "value": value}])


def between(before, after):
    return diffs.between(before, after, Role.RELEASER)


def listed(before, after):
    return [(c.path, c.kind, c.before, c.after) for c in between(before, after).changes]


@pytest.mark.parametrize(
    "template",
    [
        *(
            env(name, SECRET)
            for name in ("DB_PASSWORD", "apiKey", "PGPASS", "AWS_KEY", "MYSQL_PWD")
        ),
        env("URL", f"postgres://shop:{SECRET}@db/shop"),
        env("URL", f"redis://:{SECRET}@cache"),
        env("URL", f"amqp://shop:a/{SECRET}@queue"),
        env("URL", f"amqp://shop:p@{SECRET}@queue"),
        env("URL", f"https://{SECRET}@git.example.com/shop"),
        env("URL", f"https://example.com/hook?page=2&access_token={SECRET}"),
        env("DB", f"shop:{SECRET}@tcp(db:3306)/shop"),
        env("DB", f"Server=db;User Id=shop;Password={SECRET};"),
        env("JAVA_OPTS", f"-Xmx1g -Ddb.password={SECRET}"),
        env("CONFIG", f'{{"user": "shop", "password": "two {SECRET}"}}'),
        env("CONFIG", f"user: shop\nsecret: {SECRET}"),
        env("CONFIG", f"user: shop\npassword: two words {SECRET}\nport: 1"),
        env("PEM", f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----"),
        env("GITHUB", f"ghp_{SECRET}abcdefgh"),
        env("OPAQUE", RANDOM),
        env("HOOK", f"https://chat.example.com/services/T1/B2/{RANDOM}"),
        env("BIG", "x" * masking.LONGEST + SECRET),
        spec(args=[f"--db-password={SECRET}"]),
        spec(args=[f"--db-password=two {SECRET}"]),
        spec(args=["--token", SECRET]),
        spec(args=["--requirepass", SECRET]),
        spec(command=["mysql", "-h", "db", f"-p{SECRET}"]),
        spec(command=["redis-cli", "-a", SECRET]),
        spec(command=["mysql"], args=[f"-p{SECRET}"]),
        spec(command=["redis-cli"], args=["-a", SECRET]),
        env("CONFIG", f"db:\n  password: |\n    one\n\n    {SECRET}\n  port: 1"),
        env("CONFIG", f"password:\n  {SECRET}"),
        spec(command=["curl", "-u", f"shop:{SECRET}"]),
        spec(command=["sh", "-c", f"run --password '{SECRET} two' && serve"]),
        spec(command=["sh", "-c", f"curl -H 'Authorization: Bearer {SECRET}' example.com"]),
        spec(command=["sh", "-c", f"curl -H 'Authorization: Token {SECRET}' example.com"]),
        spec(livenessProbe={"exec": {"command": ["check", "--secret", SECRET]}}),
        spec(livenessProbe={"httpGet": {"httpHeaders": [{"name": "X-Api-Key", "value": SECRET}]}}),
        spec(livenessProbe={"httpGet": {"path": f"/health?token={SECRET}"}}),
        spec({"example.com/client-secret": SECRET}),
        spec({"example.com/checks": f'[{{"password":"{SECRET}"}}]'}),
    ],
)
def test_a_secret_is_masked_whether_it_comes_or_goes(template):
    for diff in (between({}, template), between(template, spec())):
        assert SECRET not in repr(diff)
        assert RANDOM not in repr(diff)
        assert any(change.masked for change in diff.changes)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LOG_LEVEL", "debug"),
        ("AUTH_ENABLED", "true"),
        ("DB_PASSWORD", "$(FROM_A_SECRET)"),
        ("ON_FAULT", "KeyError: 'name'"),
        ("KEYBOARD", "dvorak"),
        ("GIT_COMMIT", "4f2a9c1d8e7b6a5f4c3d2e1f0a9b8c7d6e5f4a3b"),
        ("UPSTREAM", "https://orders.shop.svc.cluster.local:8443/api/v2/orders"),
        ("SIDECAR", "example.com/proxy:v2@sha256:" + "4f2a9c1d" * 8),
        ("JAVA_OPTS", "-Xmx512m -XX:MaxRAMPercentage=75 -XX:+UseContainerSupport"),
    ],
)
def test_an_ordinary_value_stays_readable(name, value):
    assert listed(spec(), env(name, value)) == [
        (f"containers[app].env[{name}].value", "added", None, value)
    ]


def test_fields_are_named_and_a_new_order_is_a_change():
    one, two = {"name": "A", "value": "1"}, {"name": "B", "value": "2"}
    before = spec(env=[one, two], resources={"limits": {"cpu": "1"}}, args=["a b"])
    after = spec(env=[two, one], resources={}, args=["a", "b"])
    after["spec"]["volumes"] = [{"name": "tmp", "emptyDir": {}}, {"name": "bare"}]
    assert listed(before, after) == [
        ("containers[app].env", "reordered", "A, B", "B, A"),
        ("containers[app].resources.limits.cpu", "removed", "1", None),
        ("containers[app].args", "changed", "'a b'", "a b"),
        ("volumes[tmp].emptyDir", "added", None, "{}"),
        ("volumes[bare]", "added", None, "{}"),
    ]


def test_a_long_value_is_cut_to_its_difference_and_a_long_list_is_counted():
    around = "echo step; " * 500
    [(_, _, old, new)] = listed(env("S", f"{around}one{around}"), env("S", f"{around}two{around}"))
    assert ("one" in old, "two" in new, len(new) < 300) == (True, True, True)

    diff = between(spec(), spec(env=[{"name": f"V{n}", "value": "1"} for n in range(230)]))
    assert (len(diff.changes), diff.unlisted) == (200, 30)


def test_a_changed_secret_shows_as_changed_and_on_no_page(shop):
    before, after = env("PASSWORD", SECRET), env("PASSWORD", f"{SECRET}-b")
    after["metadata"]["annotations"] = {"note": "<b>new</b>"}
    release = a_release(shop, previous=before, template=after, digest="d")
    for path in ("", "record/"):
        page = signed_in("viewer").get(f"/releases/{release.pk}/{path}")
        assert f"env[PASSWORD].value changed, in a masked part {MASK} {MASK}" in text(page)
        assert "annotations.note added <b>new</b>" in text(page)
        assert SECRET not in page.text


def test_a_viewer_sees_that_a_value_or_an_argument_changed_but_not_its_content(shop):
    probe = {"exec": {"command": ["check", "plum"]}}
    template = spec(env=[{"name": "FRUIT", "value": "quince"}], args=["pear"], livenessProbe=probe)
    release = a_release(shop, previous=spec(args=["fig"]), template=template)
    for path in (f"/releases/{release.pk}/", f"/releases/{release.pk}/record/"):
        viewer, releaser = (text(signed_in(name).get(path)) for name in ("viewer", "releaser"))
        assert "env[FRUIT]" in viewer
        assert "args changed" in viewer
        for content in ("quince", "pear ", "fig ", "plum"):
            assert (f" {content}" in viewer, f" {content}" in releaser) == (False, True)
    changes = diffs.of_release(release, Role.VIEWER).changes
    assert {change.after for change in changes} == {MASK}
