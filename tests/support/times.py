"""A fixed time, for tests of code that is given the time."""

from datetime import UTC, datetime

START = datetime(2030, 1, 1, tzinfo=UTC)
