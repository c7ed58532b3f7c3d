PLAN = "name: from the command\nbatches: [1, 30%, 100%]\ndeadline: 5m\n"


def test_a_plan_is_saved_listed_exported_and_deleted(cli):
    assert cli("plan", "save", "-", input=PLAN).exit_code == 0
    assert "from the command" in cli("plan", "list", user="viewer").stdout
    assert cli("plan", "export", "from the command", user="viewer").stdout == PLAN
    assert cli("plan", "delete", "from the command").exit_code == 0
    gone = cli("plan", "export", "from the command")
    assert (gone.exit_code, "no saved plan" in gone.stderr) == (1, True)


def test_an_export_keeps_a_no_break_space(cli):
    source = "name: calm\nbatches: [1]\nchecks: [{name: 'no\xa0restart', maxRestarts: 0}]"
    assert cli("plan", "save", "-", input=source).exit_code == 0
    assert "name: 'no\xa0restart'" in cli("plan", "export", "calm").stdout
    assert cli("plan", "delete", "calm").exit_code == 0


def test_a_plan_with_an_unknown_endpoint_is_not_saved(cli):
    refused = cli("plan", "save", "-", input=f"{PLAN}checks: [hook: nowhere]")
    assert (refused.exit_code, "hook endpoint 'nowhere'" in refused.stderr) == (2, True)
