"""Child processes that are restarted when they die, and that never outlive their parent."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Event, Thread

from rolloutweb.lifetime import dying_with_us
from rolloutweb.serving.forking import Fork

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 15
STEADY_SECONDS = 15  # after a child has run this long, its pause is reset
GRACE_SECONDS = 30  # a worker first finishes a step that must not be left half done

log = logging.getLogger(__name__)


@dataclass
class Child:
    name: str
    command: Sequence[str]
    files: Sequence[int] = ()  # descriptors that it inherits
    main: Callable[[], object] | None = None  # does what the command does, in a fork
    process: subprocess.Popen[bytes] | Fork | None = None
    start_at: float = 0
    pause: float = FIRST_PAUSE

    def fork(self) -> None:
        """Only the first start can be a fork: later, the parent has threads and connections."""
        # On macOS, system libraries crash in a fork. If it fails, `keep_running` runs the command.
        if self.main and sys.platform == "linux":
            with suppress(OSError):
                self.process = Fork(f"rw-{self.name}", self.main, self.files)
                self.start_at = time.monotonic()

    def keep_running(self) -> None:
        now = time.monotonic()
        if self.process is None and now >= self.start_at:
            self.start_at = now
            try:
                self._start()
            except OSError as error:
                self._back_off(f"could not be started ({error})")
        elif self.process and (status := self.process.poll()) is not None:
            self.kill()
            self._back_off(f"ended with status {status}")

    def kill(self) -> None:
        """Kill the process and everything that it has started, such as a credential plugin."""
        if self.process:
            if self.process.poll() is None:  # a new fork may not lead its group yet
                os.kill(self.process.pid, signal.SIGKILL)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def _start(self) -> None:
        self.process = subprocess.Popen(
            dying_with_us(self.command),
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            pass_fds=self.files,
            start_new_session=True,  # the terminal's Ctrl-C is for the parent alone
        )

    def _back_off(self, what: str) -> None:
        now = time.monotonic()
        if now - self.start_at > STEADY_SECONDS:
            self.pause = FIRST_PAUSE
        log.error("The %s process %s; restarting it in %g s", self.name, what, self.pause)
        self.start_at, self.pause = now + self.pause, min(self.pause * 2, LONGEST_PAUSE)


class Supervisor:
    """Keeps the children running for the length of a `with` block."""

    def __init__(self, *children: Child) -> None:
        self._children = children
        self._stopped = Event()
        # Linux kills a child when the thread that started it ends, so this one also stops them.
        self._thread = Thread(target=self._run, daemon=True)

    def __enter__(self) -> None:
        for child in self._children:
            child.fork()
        self._thread.start()

    def __exit__(self, *exc_info: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopped.is_set():
            for child in self._children:
                child.keep_running()
            self._stopped.wait(0.1)
        running = [child.process for child in self._children if child.process]
        for process in running:
            process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
        for child in self._children:
            child.kill()
