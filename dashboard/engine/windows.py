"""Calculate when a freeze is in force."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MINUTES_A_DAY = 24 * 60
MINUTES_A_WEEK = 7 * MINUTES_A_DAY


@dataclass(frozen=True)
class Span:
    start: datetime
    end: datetime | None  # None: until someone lifts it

    def covers(self, moment: datetime) -> bool:
        return self.start <= moment and (self.end is None or moment < self.end)


@dataclass(frozen=True)
class Weekly:
    """From one minute of the week to another, by the wall clock of a time zone."""

    start: int  # minutes since Monday 00:00
    end: int
    zone: str

    def span(self, now: datetime) -> Span:
        """The occurrence that covers `now`, or else the next."""
        today = now.astimezone(ZoneInfo(self.zone)).date()
        monday = today - timedelta(days=today.weekday())
        return next(span for span in self._from(monday - timedelta(weeks=2)) if _lasts(span, now))

    def _from(self, monday: date) -> Iterator[Span]:
        length = (self.end - self.start) % MINUTES_A_WEEK
        while True:
            # A clock change repeats or skips some times. Choose the longer freeze.
            yield Span(
                min(self._readings(monday, self.start)),
                max(self._readings(monday, self.start + length)),
            )
            monday += timedelta(weeks=1)

    def _readings(self, monday: date, minutes: int) -> list[datetime]:
        wall = datetime.combine(monday, time(), ZoneInfo(self.zone)) + timedelta(minutes=minutes)
        return [wall.replace(fold=fold).astimezone(UTC) for fold in (0, 1)]


def parse_minute(text: str) -> int:
    """The minute of the week for "Fri 16:00"."""
    day, _, clock = text.strip().partition(" ")
    days = [name.lower() for name in DAYS]
    try:
        hours, minutes = map(int, clock.split(":"))
        moment = time(hours, minutes)
        return days.index(day[:3].lower()) * MINUTES_A_DAY + moment.hour * 60 + moment.minute
    except (ValueError, OverflowError):
        raise ValueError(f"'{text}' is not a day and time such as Fri 16:00") from None


def format_minute(minute: int) -> str:
    day, rest = divmod(minute, MINUTES_A_DAY)
    return f"{DAYS[day]} {rest // 60:02}:{rest % 60:02}"


def _lasts(span: Span, now: datetime) -> bool:
    return span.end is None or now < span.end
