import psutil

from rolloutweb.serving import supervisor
from rolloutweb.serving.supervisor import Child, Supervisor
from tests.support.processes import alive
from tests.support.waiting import wait_for


def test_a_child_that_keeps_dying_is_restarted_ever_more_slowly(caplog):
    with Supervisor(Child("failing", ["/bin/sh", "-c", "exit 3"])):
        wait_for(lambda: len(caplog.messages) >= 3)
    assert caplog.messages[:3] == [
        f"The failing process ended with status 3; restarting it in {pause} s"
        for pause in (0.25, 0.5, 1)
    ]


def test_a_child_that_will_not_stop_is_killed_with_its_own_children(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "GRACE_SECONDS", 0.1)
    pids = tmp_path / "pids"
    pids.touch()
    script = f"trap '' TERM; sleep 600 & echo $$ $! > '{pids}'; wait"
    with Supervisor(Child("stubborn", ["/bin/sh", "-c", script])):
        processes = [psutil.Process(int(pid)) for pid in wait_for(pids.read_text).split()]
    wait_for(lambda: not alive(processes))
