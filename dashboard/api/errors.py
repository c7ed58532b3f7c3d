"""Every failure leaves the API in one shape: {"error": {"code": ..., "message": ...}}."""

import logging
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.db import InterfaceError, OperationalError
from rest_framework import exceptions, serializers
from rest_framework.response import Response

from dashboard.models.sealing import TemplateUnreadable
from dashboard.services.common.errors import Refusal

log = logging.getLogger(__name__)


class Problem(serializers.Serializer[Any]):
    code = serializers.CharField(help_text="For programs. More codes may be added.")
    message = serializers.CharField(help_text="The cause, for people.")


class Error(serializers.Serializer[Any]):
    error = Problem()


def handle(error: Exception, context: dict[str, Any]) -> Response:
    match error:
        case Refusal():
            return _answer(error.status, error.code, error.message)
        case TemplateUnreadable():
            return _answer(409, "template_unreadable", str(error))
        case exceptions.NotAuthenticated():
            message = "Send an API token in the header `Authorization: Bearer TOKEN`"
            return _answer(401, "no_token", message)
        case exceptions.ValidationError():
            return _answer(400, "bad_input", " ".join(_sentences(error.detail)))
        case exceptions.APIException():
            return _answer(error.status_code, str(error.get_codes()), str(error.detail))
        case SuspiciousOperation():
            return _answer(400, "bad_input", "The request is malformed or too large")
        case OperationalError() | InterfaceError():
            log.error("The database is unavailable", exc_info=error)
            return _answer(503, "unavailable", "The server cannot use its database; try again")
    log.error("An API request failed", exc_info=error)
    return _answer(500, "server_error", "The server failed; its log has the cause")


def _answer(status: int, code: str, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    body = Error({"error": {"code": code, "message": message}}).data
    return Response(body, status, headers=headers)


def _sentences(detail: object, path: tuple[str, ...] = ()) -> list[str]:
    if isinstance(detail, dict):
        return [s for key, item in detail.items() for s in _sentences(item, (*path, str(key)))]
    if isinstance(detail, list):
        return [sentence for item in detail for sentence in _sentences(item, path)]
    return [f"{'.'.join(path)[:100]}: {detail}"]
