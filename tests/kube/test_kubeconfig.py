import json

import pytest
import yaml

from dashboard.kube import kubeconfig
from dashboard.kube.errors import BadKubeconfig

TEXT = """\
apiVersion: v1
kind: Config
current-context: prod
contexts:
- name: prod
  context: {cluster: prod, user: me}
clusters:
- name: prod
  cluster:
    server: https://127.0.0.1:6443
    insecure-skip-tls-verify: false
users:
- name: me
  user:
    username: me
    password: hush
"""
FORMS = {
    "bom": TEXT.encode("utf-8-sig"),
    "pasted with its bom": f"\ufeff{TEXT}",
    "utf-16 with crlf": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "code fence": f"```yaml\n{TEXT}```\n",
    "closing marker": f"---\n{TEXT}---\n",
    "json with tabs": json.dumps(yaml.safe_load(TEXT), indent="\t"),
}


@pytest.fixture
def from_file(tmp_path):
    def read(text):
        (tmp_path / "config").write_bytes(text if isinstance(text, bytes) else text.encode())
        return kubeconfig.from_file(tmp_path / "config")

    return read


@pytest.mark.parametrize("form", FORMS)
def test_a_kubeconfig_reads_the_same_however_it_was_saved(form, from_file):
    for config in (kubeconfig.from_text(FORMS[form]), from_file(FORMS[form])):
        assert config["users"][0]["user"] == {"username": "me", "password": "hush"}
        assert config["clusters"][0]["cluster"]["insecure-skip-tls-verify"] is False


@pytest.mark.parametrize("password", ["010", "no", "1:30", "1.10", "2030-13-45", "a\xa0b"])
def test_a_password_stays_as_it_is_written(password, from_file):
    for read in (kubeconfig.from_text, from_file):
        assert read(TEXT.replace("hush", password))["users"][0]["user"]["password"] == password


def test_a_context_may_be_named_by_a_number():
    assert kubeconfig.from_text(TEXT.replace("prod", "2030"), "2030") == kubeconfig.from_text(TEXT)


def test_a_plugin_is_not_given_the_cluster_when_the_file_says_false(from_file):
    config = from_file(TEXT + "    exec: {command: login, provideClusterInfo: false}\n")
    assert config["users"][0]["user"]["exec"]["provideClusterInfo"] is False


def test_a_file_on_the_server_may_be_larger_than_an_upload(from_file):
    assert from_file(TEXT + "#" * kubeconfig.MAX_BYTES) == from_file(TEXT)


REFUSALS = [
    (TEXT.replace("    password", "\tpassword"), "line 16: a tab in the indentation"),
    (TEXT.replace("    password", "\xa0\xa0\xa0\xa0password"), "line 16: a no-break space"),
    (TEXT.replace("hush", '"hush'), "line 16: not valid YAML or JSON: found unexpected end"),
    (TEXT.replace("hush", "hush: hush"), "line 16: .* mapping values are not allowed"),
    (TEXT.replace("hush", "!hush"), "line 16: .* quote a value that starts with !"),
    (TEXT.replace("hush", "*hush"), r"line 16: .* quote a value that starts with \*"),
    (TEXT.replace("hush", "{{ hush }}"), "line 16: this looks like a template"),
    (TEXT.replace("hush", "hushé").encode("latin-1"), "line 16: this is not UTF-8"),
    (TEXT + "    password: hush\n", "line 17: duplicate key 'password', first on line 16"),
    (TEXT.replace("username: me\n    password: ", "token:"), "line 14, user: expected keys"),
    (TEXT.replace("username: me\n    password: hush", "{token:hush}"), "line 15: expected a key"),
    (f"{TEXT}---\n{TEXT}", "line 18: a second document"),
    (TEXT + "    client-key-data: hush!\n", "line 17, user, client-key-data: this is not base64"),
    (TEXT + "    token: REDACTED\n", "line 17, user, token: kubectl has hidden this value"),
    (TEXT + "    token: “hush”\n", "line 17, user, token: .* character that no token has"),
    (TEXT.replace("false", "maybe"), "line 11, .* neither true nor false"),
]


@pytest.mark.parametrize(("text", "message"), REFUSALS, ids=[words for _, words in REFUSALS])
def test_a_refusal_names_the_line_and_cause_but_no_secret(text, message, from_file):
    for read in (kubeconfig.from_text, from_file):
        with pytest.raises(BadKubeconfig, match=message) as caught:
            read(text)
        assert "hush" not in str(caught.value)
