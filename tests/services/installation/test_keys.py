import pytest

from dashboard.models import AuditEvent, Channel, Cluster, sealing
from dashboard.services.common import vault
from dashboard.services.common.access import CONSOLE
from dashboard.services.notifications import channels
from rolloutweb import keyrings
from rolloutweb.serving import CannotServe
from tests.support.rig import V2
from tests.support.server import Installation

LONG = "k" * 32


def sealed():
    return [Cluster.objects.get().credentials, Channel.objects.get().sealed]


def add_channel(rig):
    channels.add(CONSOLE, rig.environment.team, "hook", "webhook", "https://hooks.example/x")


def test_a_running_release_goes_on_through_a_rotation_of_the_key_file(rig, kube, command, settings):
    kube.workload("Deployment", replicas=2)
    add_channel(rig)
    release = rig.gate(rig.start(plan="1,100%"), 2)
    secrets = [*map(vault.unseal, sealed())]
    old = next(iter(settings.CREDENTIAL_KEYS))
    assert "encrypted again: 2" in command("keys", "rotate").output
    assert not any(text.startswith(sealing.prefix(old)) for text in sealed())
    assert [*map(vault.unseal, sealed())] == secrets
    assert (settings.DATA_DIR / "keys.json").stat().st_mode & 0o077 == 0
    rig.approve(release, 2)
    rig.reach(release, "succeeded")
    assert kube.images() == {V2: 2}
    assert len({row.key_id for row in AuditEvent.objects.all()}) == 2
    command("audit", "verify")


def test_keys_from_outside_rotate_in_order_and_none_that_is_needed_can_go(rig, command, use_keys):
    add_channel(rig)
    command("run", "migrate")
    both = command("keys", "generate", "--keep").stdout
    secret, audit, credentials = (line.split(",")[0] for line in both.splitlines())
    use_keys(both)
    assert "Restart every" in command("keys", "rotate", status=1).output
    use_keys(credentials)
    assert "the credentials key" in command("run", "migrate", status=1).output
    use_keys(both)
    command("keys", "rotate", "--restarted")
    use_keys(f"{secret}\n{credentials}")
    command("audit", "verify")
    assert all(map(vault.can_unseal, sealed()))
    use_keys(audit)
    assert "the audit key" in command("run", "migrate", status=1).output


def test_wrong_keys_neither_start_nor_restore_but_can_be_accepted(rig, command, use_keys, tmp_path):
    assert "Nothing was changed" in command("keys", "accept").output
    command("run", "migrate")
    command("backup", tmp_path / "backup.zip")
    use_keys(command("keys", "generate").stdout)
    refused = command("restore", tmp_path / "backup.zip", "--replace", status=1)
    assert "do not match the backup" in refused.output
    assert "not those of this database" in command("run", "migrate", status=1).output
    assert "secret of cluster test" in command("keys", "accept").output
    command("run", "migrate")
    assert AuditEvent.objects.first().action == "keys_lost"


def test_containers_agree_by_keys_from_outside_and_need_no_directory(tmp_path, postgres):
    url, variables = postgres.new_database(), keyrings.as_variables(keyrings.generate())
    files = {f"{name}_FILE": str(tmp_path / name) for name in variables}
    for name, value in variables.items():
        (tmp_path / name).write_text(f"{value}\n")
    one = Installation(tmp_path / "one", DATABASE_URL=url, **variables)
    two = Installation(tmp_path / "two", DATABASE_URL=url, **files)
    assert one.run("user", "add", "someone").returncode == 0
    assert "intact" in two.run("audit", "verify").stdout
    assert not one.directory.exists()
    assert not two.directory.exists()
    stray = Installation(tmp_path / "stray", DATABASE_URL=url).run("run", "migrate")
    assert stray.returncode == 1
    assert "keys.json are not those of this database" in stray.stderr


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"AUDIT_KEYS": ""}, "set ROLLOUTWEB_AUDIT_KEYS too"),
        ({"SECRET_KEY": "hunter2"}, "at least 32"),
        ({"AUDIT_KEYS": f"a:{LONG},a:{LONG}x"}, "same id as an earlier key"),
        ({"AUDIT_KEYS": " , "}, "contains no key"),
        ({"AUDIT_KEYS_FILE": "keys"}, "Both"),
        ({"AUDIT_KEYS": "", "AUDIT_KEYS_FILE": "absent"}, "cannot read absent"),
    ],
)
def test_bad_keys_are_refused_without_being_shown(monkeypatch, changes, cause):
    for name in keyrings.VARIABLES.values():
        monkeypatch.setenv(name, LONG)
    for name, value in changes.items():
        monkeypatch.setenv(f"ROLLOUTWEB_{name}", value)
    with pytest.raises(CannotServe, match=cause) as refusal:
        keyrings.from_outside()
    assert LONG not in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_key_file_must_be_utf_8(monkeypatch, tmp_path, encoding):
    path, keys = tmp_path / "keys", keyrings.generate()
    for name in keyrings.VARIABLES.values():
        monkeypatch.setenv(f"{name}_FILE", str(path))
    path.write_text(f"one:{LONG}\r\n", "utf-8-sig")
    assert keyrings.from_outside()["audit"] == {"one": LONG}
    path.write_text(f"{LONG}é", encoding)
    with pytest.raises(CannotServe, match="is not UTF-8 text"):
        keyrings.from_outside()
    path.write_text(keyrings.encode(keys).replace("version", "é"), encoding)
    with pytest.raises(CannotServe, match="is not UTF-8 text"):
        keyrings.read(path)


def test_a_running_process_ignores_a_key_file_of_another_set(tmp_path):
    ring = keyrings.load(tmp_path)["audit"]
    before = dict(ring)
    keyrings.replace(tmp_path / "keys.json", keyrings.generate())
    assert dict(ring) == before
    (tmp_path / "keys.json").write_text("{")
    assert dict(ring) == before
    with pytest.raises(CannotServe, match="damaged"):
        keyrings.load(tmp_path)


def test_restoring_an_earlier_backup_does_not_undo_a_rotation(rig, command, back_up, settings):
    restore = back_up()
    command("keys", "rotate")
    rotated = next(iter(settings.CREDENTIAL_KEYS))
    restore()
    assert next(iter(settings.CREDENTIAL_KEYS)) == rotated


def test_no_backup_is_made_with_keys_that_could_not_restore_it(rig, command, settings, tmp_path):
    command("audit", "verify")
    settings.KEYS = {ring: {"other": LONG} for ring in settings.KEYS}
    assert "could not restore" in command("backup", tmp_path / "backup.zip", status=1).output
    assert not list(tmp_path.glob("*.zip"))
