import json

import pytest

from dashboard.plans.documents import read_plan
from dashboard.plans.dump import plan_yaml
from dashboard.plans.file_reader import read_documents
from dashboard.plans.parse import parse_plan
from dashboard.plans.plan import PlanError

DATA = {
    "name": "café 🐤",
    "batches": [3, {"replicas": "30%", "wait": 90}, {"replicas": "100%", "wait": 90}],
}
TEXT = """\
name: café 🐤
batches:
  - replicas: 3
  - replicas: 30%
    wait: 90
  - replicas: 100%
    wait: 90s
"""
MERGED = """\
name: café 🐤
batches:
  - 3
  - &soak {replicas: 30%, wait: 1m30s}
  - replicas: 100%
    <<: *soak
"""
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "shop"}}
ROLLOUT = {
    "apiVersion": "argoproj.io/v1alpha1",
    "kind": "Rollout",
    "metadata": {"name": "shop"},
    "spec": {"strategy": {"canary": {"steps": [{"setWeight": 25}, {"pause": {}}]}}},
    "status": {"phase": "Healthy"},
}


def stream(*documents):
    return "\n---\n".join(map(json.dumps, documents))


FORMS = {
    "plain": TEXT,
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 without a bom": TEXT.encode("utf-16-be"),
    "comments": "# ours\n" + TEXT.replace("\n", "  # why\n"),
    "empty documents": f"---\n# nothing\n---\n{TEXT}---\n",
    "joined files": f"{stream(SERVICE)}\n---\n\ufeff{TEXT}",
    "a no-break space before a unit": TEXT.replace("30%", "30\xa0%"),
    "quoted and spaced": TEXT.replace(": 3\n", ': "3"\n').replace("30%", "30 %"),
    "code fence": f"```yaml\n{TEXT}```\n",
    "anchors": MERGED,
    "json": json.dumps(DATA, separators=(",", ":")),
    "json with tabs": json.dumps(DATA, indent="\t"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_plan_reads_the_same_however_it_was_saved(form):
    imported = read_plan(FORMS[form])
    assert imported.plan == parse_plan(DATA)
    assert (imported.format, imported.notes) == ("Rolloutweb plan", ())


@pytest.mark.parametrize("source", ["1,30%,100%\n", "[1,30%,100%]", "- 1\n- 30%\n- 100%"])
def test_a_file_may_hold_just_the_sizes(source):
    assert read_plan(source).plan == parse_plan("1,30%,100%")


@pytest.mark.parametrize(
    "source",
    [
        stream(SERVICE, ROLLOUT, SERVICE),
        stream({"apiVersion": "v1", "kind": "List", "items": [SERVICE, ROLLOUT]}),
        stream([SERVICE, ROLLOUT]),
    ],
    ids=["documents", "list", "array"],
)
def test_the_one_plan_among_other_manifests_is_taken(source):
    assert read_plan(source).plan == parse_plan({"name": "shop", "batches": "25%,100%"})


@pytest.mark.parametrize("word", ["no", "010", "1e3", "1:30", "1.10", "2026-01-02", "🧑\u200d🚀"])
def test_text_stays_text_whatever_yaml_would_make_of_it(word):
    assert read_plan(f"name: {word}\nbatches: [1]").plan.name == word


@pytest.mark.parametrize(("word", "meaning"), [("no", False), ("yes", True), ("False", False)])
def test_a_flag_takes_the_words_of_yaml(word, meaning):
    assert read_plan(f"allowOverlap: {word}\nbatches: [1]").plan.allow_overlap is meaning


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('"a\xa0b\xa0"', "a\xa0b\xa0"),
        ("a\xa0b", "a\xa0b"),
        ("'a\ufeffb'", "a\ufeffb"),
        ('"a\n```\nb"', "a ``` b"),
        ("|\n  \xa0a\n  ```\n", "\xa0a\n```\n"),
        (r"'\ud83d\udc24'", r"\ud83d\udc24"),
    ],
)
def test_a_value_is_never_rewritten(written, value):
    for source in (f"secret: {written}\n", f"```yaml\nsecret: {written}\n```"):
        assert read_documents(source.encode())[0].value == {"secret": value}
    assert read_documents(json.dumps([value, "🐤"]))[0].value == [value, "🐤"]


def test_a_name_keeps_its_no_break_space_through_an_export():
    plan = read_plan('{name: "step:\xa0one", batches: [1]}').plan
    assert plan.name == read_plan(plan_yaml(plan)).plan.name == "step:\xa0one"


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 10)
)
REFUSALS = [
    ("", "the file is empty"),
    ("# only this\n", "the file is empty"),
    (TEXT.replace("90s", "1:30"), "line 7, batch 3, wait: '1:30' is not a duration"),
    (TEXT.replace(" 90s", ""), "line 7, batch 3, wait: the value is empty"),
    (TEXT.replace(": 3\n", ": 010\n"), "line 3, batch 1, replicas: '010' has a leading zero"),
    (TEXT.replace(": 3\n", ": 1e3\n"), "line 3, batch 1, replicas: '1e3' is not a size"),
    (TEXT.replace(": 3\n", ": no\n"), "line 3, batch 1, replicas: 'no' is not a size"),
    (TEXT.replace("wait", "wiat").replace("\n", "\r\n"), "line 5, batch 2: .* mean 'wait'"),
    (TEXT + "    wait: 5\n", "line 8: duplicate key 'wait', first on line 7"),
    ('{"batches": [1],\n"batches": [2]}', "line 2: duplicate key 'batches'"),
    (TEXT.replace("  ", "\xa0\xa0"), "line 3: a no-break space"),
    (TEXT.replace("    wait: 90\n", "  \xa0\xa0wait: 90\n"), "line 5: a no-break space"),
    (TEXT.replace("name: ", "name:\xa0"), "line 1: a no-break space"),
    (TEXT.replace("wait: 90s", "wait:\xa090s"), "line 7: a no-break space"),
    (TEXT.replace("🐤", "🐤\xa0# ours"), "line 1: a no-break space"),
    (json.dumps(DATA, indent="\xa0"), "line 2: a no-break space"),
    ('name: "a:\xa0b"\n  batches: [1]', "line 2: not valid YAML"),
    (f"{TEXT}```\nTry this.", "line 8: a code fence"),
    (f"```yaml\n{TEXT}wiat: 1\n```", "line 9: unknown key"),
    (f"{TEXT}\ufeffdeadline: 5m", "line 8: a byte order mark"),
    ("batches: [1]\nname: \ud800", "line 2: a control character"),
    ("batches: 3", "line 1, batches: '3' could be a count of batches or a size"),
    ("batches:\n\t- 1", "line 2: a tab in the indentation"),
    ("batches: [1, 2\nname: x", "line 2: not valid YAML .* starts on line 1"),
    ("name: x\nbatches: {{ .Values.batches }}", "line 2: this looks like a template"),
    ("batches: !Ref sizes", "line 1: tags are not supported"),
    ("batches: &a [*a]", "line 1: the alias does not refer to a complete anchor"),
    ("batches: [1]\n<<: 3", "line 2: `<<` can only merge mappings"),
    ("batches: [1]\nname: é".encode("latin-1"), "line 2: this is not UTF-8"),
    ("# ééé\nbatches: [1]\nname: \x07", "line 3: a control character"),
    ("steps:\n- setWeight: 5", "line 1, steps: this looks like part of a manifest"),
    (stream(SERVICE), r"no plan, only v1 Service shop \(line 1\)"),
    (stream({**ROLLOUT, "apiVersion": None}), "only Rollout shop with no apiVersion"),
    (stream(ROLLOUT, SERVICE, ROLLOUT), r"2 plans: .*\(line 1\), .*\(line 5\)"),
    (TEXT + "---\nonFailure: rollback", "2 plans"),
    (TEXT + "#" * 1_000_000, "over the limit of 1 MB"),
    ("batches:\n" + "- 1\n" * 101, "line 1, batches: 101 batches"),
    ("[" * 65 + "]" * 65, "line 1: nested deeper than the limit"),
    ("[" * 900_000, "line 1: .*nest"),
    ('// ours\n{\n"batches": [1]}', "line 1: a comment starts with #"),
    (LAUGHS, "line 6: more values than the limit"),
    ("- &a 1\n" + "- *a\n" * 1001, "line 1002: more aliases than the limit"),
]


@pytest.mark.parametrize(("source", "message"), REFUSALS, ids=[words for _, words in REFUSALS])
def test_a_bad_file_is_refused_with_the_line_and_cause(source, message):
    with pytest.raises(PlanError, match=message):
        read_plan(source)
