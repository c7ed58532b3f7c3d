"""Why a service said no. `status` is the HTTP status that says the same."""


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
    """Also for what belongs to another team, so that its existence stays unknown."""

    status = 404


class Conflict(Refusal):
    status = 409


class Throttled(Refusal):
    status = 429
