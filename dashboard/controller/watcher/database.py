"""The one thread, and so the one connection, through which all streams use the database."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from django.db import connection

from dashboard.models.connections import drop_broken_connection

Result = TypeVar("Result")


class Database:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "mirror")

    def run(self, job: Callable[[], Result]) -> Result:
        """Waiting for each job keeps events in order, and makes the streams take turns."""

        def connected() -> Result:
            drop_broken_connection()
            return job()

        return self._thread.submit(connected).result()

    def close(self) -> None:
        self._thread.submit(lambda: connection.close())
        self._thread.shutdown()
