"""One watch on all pods of the cluster, in a thread of its own."""

import threading
import time

import urllib3

from rolloutweb.sandbox.api import ApiError
from tests.support.cluster import is_active

PODS = "/api/v1/pods"
# A pod that is never scheduled. Its event arrives after all earlier ones, which `sync` relies on.
BARRIER = "/api/v1/namespaces/kube-public/pods/observer-barrier"


class PodWatch:
    """Calls `receive(pod, active)` for each event after `version`.

    With `list_again`, the watch survives an outage. If it has missed events, it calls
    `list_again()`, which returns the version to continue from. Without it, any error is a failure.
    """

    def __init__(self, api, version, receive, list_again=None):
        self._api, self._version = api, int(version)
        self._receive, self._list_again = receive, list_again
        self._failure, self._closed = None, False
        self._changed = threading.Condition()
        threading.Thread(target=self._run, daemon=True).start()

    def close(self):
        """The thread ends at its next event."""
        self._closed = True

    def until(self, condition, timeout=60):
        """Tries the condition after each event. Raises the error that ended the watch, if any."""
        with self._changed:
            met = self._changed.wait_for(lambda: self._failure or condition(), timeout)
        if self._failure:
            raise self._failure
        assert met, f"The pod events that were expected did not arrive in {timeout} s"

    def sync(self):
        """Returns once every pod event so far has been received."""
        barrier = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "observer-barrier", "annotations": {"at": str(time.time_ns())}},
            "spec": {"schedulerName": "none", "containers": [{"name": "none", "image": "none"}]},
        }
        version = int(self._api.apply(BARRIER, barrier)["metadata"]["resourceVersion"])
        self.until(lambda: self._version >= version)

    def _run(self):
        try:
            self._watch_until_closed()
        except Exception as error:
            with self._changed:
                self._failure = error
                self._changed.notify_all()

    def _watch_until_closed(self):
        expired = False
        while not self._closed:
            try:
                if expired:
                    with self._changed:
                        self._version, expired = self._list_again(), False
                        self._changed.notify_all()
                self._watch()
            except (ApiError, urllib3.exceptions.HTTPError, ValueError) as error:
                if not self._list_again:
                    raise
                expired = expired or getattr(error, "status", None) == 410
                time.sleep(0.1)

    def _watch(self):
        for event, pod in self._api.watch(PODS, str(self._version)):
            if self._closed:
                return
            with self._changed:
                if event != "BOOKMARK":
                    self._receive(pod, event != "DELETED" and is_active(pod))
                self._version = int(pod["metadata"]["resourceVersion"])
                self._changed.notify_all()
