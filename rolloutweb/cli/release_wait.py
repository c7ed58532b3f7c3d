"""Wait for a release to end, through restarts of the server."""

import os
import sys
import time
from collections.abc import Callable
from typing import TypeVar

from rolloutweb.cli import display, lookup, traffic_display
from rolloutweb.cli.progress_lines import Lines
from rolloutweb.cli.remote import READ_TIMEOUT, Json, Remote, Unavailable
from rolloutweb.cli.terminal import Failed, print_json

Answer = TypeVar("Answer")

POLL = 0.5
OUTAGE = 600  # seconds for which a wait without --timeout retries an unreachable server
MIN_READ_TIMEOUT = 5  # seconds that a read may take, even if the timeout ends sooner


class Wait:
    def __init__(
        self, remote: Remote, timeout: int | None, output: str, *, until_switched: bool = False
    ) -> None:
        self.remote, self.timeout, self.as_json = remote, timeout, output == "json"
        self.until_switched = until_switched
        self.progress = _progress(err=self.as_json)
        self._began = time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def pause(self, status: str, polls: int = 1) -> None:
        if self.timeout and self.elapsed >= self.timeout:
            raise Failed(f"Timed out after {self.timeout}s. {status}")
        time.sleep(POLL * polls)

    def with_retries(self, request: Callable[[], Answer], retry_seconds: float = OUTAGE) -> Answer:
        """Send a request, and retry while the server is unavailable. It must be safe to repeat.

        The retries end at `--timeout`, or without one after `retry_seconds`.
        """
        silent_since = None
        while True:
            if self.timeout:
                left = max(self.timeout - self.elapsed, MIN_READ_TIMEOUT)
                self.remote.read_timeout = min(left, READ_TIMEOUT)
            try:
                return request()
            except Unavailable as error:
                if silent_since is None:
                    # With no limit set, a wrong address must not look like a long restart.
                    if not (self.remote.answered or self.remote.in_doubt or self.timeout):
                        raise
                    silent_since = self.elapsed
                    self.progress.outage(f"{error.message}. Trying again")
                if not self.timeout and self.elapsed - silent_since > retry_seconds:
                    raise
                self.pause(error.message)

    def until_ended(self, release_id: int, goal: str = "succeeded") -> None:
        """Returns only if the release ends in the state `goal`, or reaches an awaited switch."""
        release: Json | None = None
        try:
            while True:
                release = self.with_retries(lambda: lookup.release(self.remote, release_id))
                self.progress.release(release)
                if self.until_switched and traffic_display.keeps_old_pods(release):
                    return
                if not release["open"] or self._is_halted(release):
                    break
                self.pause(_status(release))
        except KeyboardInterrupt:
            raise Failed(
                f"Stopped waiting. Release {release_id} continues. To pause it, run `rolloutweb "
                f"release pause {release_id}`"
            ) from None
        finally:
            self.progress.close()
            # After a timeout too, so that a CI job learns the ID to roll back.
            if self.as_json and release:
                print_json(release)
        if release["state"] != goal:
            raise Failed(_status(release))

    def _is_halted(self, release: Json) -> bool:
        """A member's reason can lag behind a resume, so its group has the last word."""
        if release.get("reason_code") == "group_halted":
            path = f"groups/{release['group']}/"
            return bool(self.with_retries(lambda: self.remote.get(path))["state"] == "halted")
        return bool(release["state"] == "halted")


def _status(release: Json) -> str:
    return f"Release {release['id']} is {display.state_in_words(release)}"


def _progress(*, err: bool) -> Lines:
    """Some CI runners give a job a terminal, and keep every frame in the log."""
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    can_redraw = os.environ.get("TERM", "dumb") not in ("dumb", "unknown")
    if in_ci or not (can_redraw and (sys.stderr if err else sys.stdout).isatty()):
        return Lines(err=err)
    from rolloutweb.cli.progress_bars import Bars

    return Bars(err=err)
