"""Run a command on a terminal."""

import os
import pty
import subprocess
from contextlib import suppress

from tests.support.server import COMMAND


def on_a_terminal(*args, command=COMMAND, **env):
    """Returns the exit status, standard output if it is JSON, and what the terminal received."""
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "CI": "", "COLUMNS": "100", "PYTHONUTF8": "1"} | env
    stdout = subprocess.PIPE if "json" in args else theirs
    with subprocess.Popen([*command, *args], stdout=stdout, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # EIO once it has gone
            while chunk := terminal.read(4096):
                shown += chunk
        return process.wait(), process.communicate()[0], shown.decode()
