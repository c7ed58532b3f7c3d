"""What the pages of groups and the review page answer to each role. See `routes`."""

from tests.support.routes import NO_POST, TEAM

MATRIX = {
    "group": ("group", TEAM, NO_POST),
}
