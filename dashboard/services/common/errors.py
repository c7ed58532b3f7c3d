"""The exceptions with which a service refuses a request. `status` is the matching HTTP status."""


class Refusal(Exception):
    status = 400

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message


class BadInput(Refusal):
    status = 400


class Unauthenticated(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    """Also raised for another team's objects, so that their existence is not revealed."""

    status = 404


class Conflict(Refusal):
    status = 409


class Throttled(Refusal):
    status = 429
