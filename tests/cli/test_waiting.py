"""What a wait prints and how it ends, and a start whose answer is lost."""

import json
import re
import signal
import threading

import pytest

from rolloutweb.cli import release_wait, start_request
from tests.cli.scripted import DROP, ENDED, START, batch, release, run
from tests.cli.terminals import on_a_terminal

SCALE = f"{START} --cluster prod --replicas 2 --batches 1"
MOVING = release(
    "progressing",
    batches=[batch(1, 4, "progressing", "", "Crash\x1b[2J[b]"), batch(2, 9, "pending")],
)
DONE = release(batches=[batch(1, 4, "ready", *[""] * 4), batch(2, 9, "ready", *[""] * 5)])


def test_on_a_terminal_batches_are_redrawn_in_place_and_json_stays_apart(script):
    checks = {"checks": [{"name": "errors", "batch": 2, "state": "passed", "verdict": "Passed: 0"}]}
    done = DONE[1] | {"has_checks": True}
    script.answers = [MOVING, DROP, (200, done), (200, checks)]
    status, output, shown = on_a_terminal("release", "wait", "1", "-o", "json")
    assert (status, json.loads(output)) == (0, done | checks)
    text = re.sub(r"\x1b\[[0-9;]*m", "", shown)
    assert "Batch 1/2  █████▒▒▒▒▒··········  target 4  progressing  1/2 ready" in text
    assert "Pod web-1 is not ready: Crash\\x1b[2J[b]" in text
    last_frame = text.rpartition("\x1b[1A")[2]  # after the last "cursor up"
    assert f"Batch 2/2  {'█' * 20}  target 9  ready  5/5 ready" in last_frame
    assert "Check errors before batch 2. Passed: 0" in last_frame
    assert ("Trying again" in text, "Trying again" in last_frame) == (True, False)
    assert text.count("Release 1 of") == 1


@pytest.mark.parametrize("env", [{"CI": "true"}, {"TERM": "dumb"}])
def test_a_terminal_that_is_a_log_gets_plain_lines(script, env):
    script.answers = [DONE]
    status, _, shown = on_a_terminal("release", "wait", "1", **env)
    assert (status, "\x1b" in shown, "Batch 2/2: ready" in shown) == (0, False, True)


def test_elsewhere_each_piece_of_news_is_one_plain_line(script):
    script.answers = [MOVING, MOVING, DONE]
    assert run("release wait 1").stdout.splitlines()[2:] == [
        "Batch 1/2: progressing, target 4, 1/2 ready",
        "progressing: Because",
        "Batch 1/2: ready, target 4, 4/4 ready",
        "Batch 2/2: ready, target 9, 5/5 ready",
        "succeeded: Because",
    ]


@pytest.mark.parametrize("state", [*ENDED, "halted"])
@pytest.mark.parametrize("command", ["release wait 1", f"{SCALE} --wait"])
def test_a_wait_exits_0_only_on_success(script, command, state):
    script.answers = [release("paused"), release("rolling_back"), release(state)]
    result = run(f"{command} -o json")
    assert (result.exit_code, json.loads(result.stdout)["state"]) == (state != "succeeded", state)


def test_a_revert_is_followed_through_the_release_that_it_starts(script):
    script.answers = [release("pending", id=2), release(id=2)]
    assert run("release revert 1 --reason Errors --wait").exit_code == 0
    assert script.requests[1][0] == "/api/v1/releases/2/"


def test_a_wait_survives_a_restart_behind_a_proxy_and_a_state_that_it_does_not_know(script):
    outage = [DROP, (502, "Bad gateway"), (404, "No backend")]
    script.answers = [release("shifting_traffic"), *outage, release()]
    result = run("release wait 1")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "succeeded: Because")
    assert result.stderr.count("Trying again") == 1


def test_a_timeout_cuts_off_a_hanging_server_and_still_prints_the_release(script, monkeypatch):
    monkeypatch.setattr(release_wait, "READ_TIMEOUT", 1000)
    monkeypatch.setattr(release_wait, "MIN_READ_TIMEOUT", 0.01)
    over = threading.Event()
    script.answers = [MOVING, lambda: over.wait() and DROP]
    try:
        result = run("release wait 1 --timeout 1s -o json")
    finally:
        over.set()
    assert (result.exit_code, json.loads(result.stdout)["id"]) == (1, 1)
    assert "Timed out after 1s" in result.stderr


def test_ctrl_c_says_that_the_release_goes_on(script, monkeypatch):
    monkeypatch.setattr(release_wait.Wait, "pause", lambda *_: signal.default_int_handler(0, None))
    script.answers = [MOVING]
    result = run("release wait 1")
    assert (result.exit_code, "Release 1 continues" in result.stderr) == (1, True)


def test_a_start_is_repeated_under_one_key_and_the_next_start_has_another(script):
    script.answers = [DROP, (502, "Bad gateway"), release("pending"), release("pending")]
    assert (run(SCALE).exit_code, run(SCALE).exit_code) == (0, 0)
    *repeats, other = [headers["Idempotency-Key"] for headers in script.headers]
    assert repeats == [repeats[0]] * 3
    assert other != repeats[0]


def test_a_start_that_stays_unanswered_names_its_key(script, monkeypatch):
    monkeypatch.setattr(start_request, "RETRY_SECONDS", -1)
    script.answers = [DROP]
    result = run(SCALE)
    assert result.exit_code == 1
    assert f"--idempotency-key {script.headers[0]['Idempotency-Key']}" in result.stderr
