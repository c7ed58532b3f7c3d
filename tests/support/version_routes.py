"""What the Versions page answers to each role. See `routes`."""

from tests.support.routes import NO_POST, SIGNED_IN

MATRIX = {
    "versions": (None, SIGNED_IN, NO_POST),
}
