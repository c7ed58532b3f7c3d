import subprocess
import sys

import pytest

from rolloutweb import programs
from rolloutweb.sandbox import Sandbox, SandboxError
from tests.support.marks import MissingMark


def test_a_fixture_that_is_used_through_another_gives_its_mark(kube, request):
    assert request.node.get_closest_marker("cluster")


def test_without_a_mark_no_control_plane_starts(tmp_path):
    with pytest.raises(SandboxError, match="needs one of the marks"), Sandbox(tmp_path):
        pass


def test_without_a_mark_a_child_process_gets_no_program():
    code = f"from rolloutweb import programs; programs.program({programs.ETCD!r}, 'etcd')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs one of the marks" in done.stderr


@pytest.mark.processes
def test_another_mark_does_not_allow_a_control_plane(tmp_path):
    with pytest.raises(MissingMark, match=r"mark\.cluster"), Sandbox(tmp_path):
        pass


def test_without_its_mark_no_browser_starts():
    # Playwright's own command. Its library would leave a failed event loop in this process.
    with pytest.raises(MissingMark, match=r"mark\.browser"):
        subprocess.run([sys.executable, "-m", "playwright", "run-driver"], input=b"")
