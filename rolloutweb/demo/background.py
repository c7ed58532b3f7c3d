"""Run samples beside the demo, so that its start waits neither for them nor for a download."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from dashboard.services.common.errors import Refusal
from rolloutweb.programs import ProgramUnavailable
from rolloutweb.sandbox import SandboxError


class Stopped(Exception):
    """The demo is ending."""


@contextmanager
def in_background(
    uses: str, play: Callable[[Event], None], fetch: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Calls `fetch`, and then `play`, which must return once its event is set."""
    fetched, stopped = Event(), Event()

    def run() -> None:
        try:
            fetch()
            fetched.set()
            if not stopped.is_set():
                play(stopped)
        except Stopped:
            pass
        except (ProgramUnavailable, SandboxError, Refusal) as error:
            print(f"The samples that use {uses} are left out. {error}", file=sys.stderr)

    thread = Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        if fetched.is_set():  # a download is not worth waiting for
            thread.join()


def wait_for(condition: Callable[[], bool], stopped: Event) -> None:
    while not condition():
        if stopped.wait(0.3):
            raise Stopped
