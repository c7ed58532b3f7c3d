"""Start a child as a copy of this process, so that both share what has been imported.

With plain subprocesses, `serve` needs about 60% more memory and takes twice as long to start. With
multiprocessing's forkserver it needs about 30% more memory and two more processes, because the
fork server has to import everything a second time.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Fork:
    """The part of `subprocess.Popen` that a supervisor needs. Linux only.

    The calling thread must outlive the child. No connection may be open, and no other thread busy.
    """

    def __init__(self, name: str, main: Callable[[], object], files: Sequence[int]) -> None:
        self._status: int | None = None
        parent = os.getpid()
        sys.stdout.flush()
        sys.stderr.flush()
        # Until the child has handlers of its own, a signal would run the parent's clean-up in it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            self.pid = os.fork()
            if self.pid == 0:
                status = 1
                try:
                    _detach(name, parent, files)
                    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                    status = _status_of(main)
                finally:
                    os._exit(status)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def poll(self) -> int | None:
        if self._status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status

    def wait(self, timeout: float = float("inf")) -> int:
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(0.01)
        return status

    def terminate(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGTERM)


def _detach(name: str, parent: int, files: Sequence[int]) -> None:
    """Give the child its own session, name, signals and files, and let it die with its parent."""
    os.setsid()
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    libc.prctl(_PR_SET_NAME, name.encode())
    if os.getppid() != parent:
        os._exit(1)
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    # Not closed: the parent's objects still have these numbers, so no new file may get them.
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {1, 2, null, *files}:
        os.dup2(null, descriptor, inheritable=descriptor == 0)
    os.dup2(2, 1)


def _status_of(main: Callable[[], object]) -> int:
    """Run `main`, and return the exit status that the interpreter would give."""
    try:
        main()
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0
