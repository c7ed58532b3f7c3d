import pytest

from dashboard.kube import selectors

LABELS = {"tier": "web", "shop.example/team": "a.b", "empty": ""}
CASES = {
    "tier=web": True,
    "tier == web": True,
    "tier=api": False,
    "tier!=api": True,
    "tier!=web": False,
    "absent!=web": True,
    "tier": True,
    "!tier": False,
    "! absent": True,
    "empty=": True,
    "absent=": False,
    "tier in (api, web),shop.example/team=a.b": True,
    "tier in(api)": False,
    "tier notin (api,web)": False,
    "absent notin (web), tier": True,
}


def test_selectors_match_what_the_api_server_matches(kube):
    kube.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": LABELS}}
    )
    for text, expected in CASES.items():
        parsed = selectors.parse(text)
        assert selectors.matches(parsed, LABELS) == expected, text
        for form in (text, selectors.as_text(parsed), selectors.canonical(text)):
            names = [each["metadata"]["name"] for each in kube.list("configmaps", form)]
            assert ("a" in names) == expected, form


def test_each_selector_has_one_spelling():
    for spellings in [
        ["a=b", "a = b", "a==b", " a in (b) ", "a=b,a=b"],
        ["a!=b", "a notin (b,b)"],
        ["a in (b,c),!d,e", "e , ! d, a in( c, b )"],
    ]:
        assert {selectors.canonical(each) for each in spellings} == {spellings[0]}


@pytest.mark.parametrize(
    "text",
    ["", "a=b,", "a in b", "a in (b", "a=b c", "a in (b c)", "=b", "é=b", "a=-b", "a=b.",
     "a in (_b)", "a..b/c=d", "a=" + "b" * 64, "a in (" + "b" * 64 + ")"],
)  # fmt: skip
def test_what_the_api_server_would_not_take_is_refused(text):
    with pytest.raises(ValueError, match="not a label requirement"):
        selectors.parse(text)
