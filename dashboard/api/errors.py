"""Turns every exception into the response {"error": {"code": ..., "message": ...}}.

DRF's default handler has no error codes, and leaves the services' errors to Django's HTML pages.
"""

import logging
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.db import InterfaceError, OperationalError
from rest_framework import exceptions, serializers
from rest_framework.response import Response

from dashboard.models.sealing import TemplateUnreadable
from dashboard.services.common.errors import Refusal

log = logging.getLogger(__name__)


class ProblemSerializer(serializers.Serializer[Any]):
    code = serializers.CharField(help_text="For programs. More codes may be added.")
    message = serializers.CharField(help_text="The cause, for people.")


class ErrorSerializer(serializers.Serializer[Any]):
    error = ProblemSerializer()


def exception_handler(error: Exception, context: dict[str, Any]) -> Response:
    match error:
        case Refusal():
            return _error_response(error.status, error.code, error.message)
        case TemplateUnreadable():
            return _error_response(409, "template_unreadable", str(error))
        case exceptions.NotAuthenticated():
            message = "Send an API token in the header `Authorization: Bearer TOKEN`"
            return _error_response(401, "no_token", message)
        case exceptions.ValidationError():
            return _error_response(400, "bad_input", " ".join(_field_messages(error.detail)))
        case exceptions.APIException():
            return _error_response(error.status_code, str(error.get_codes()), str(error.detail))
        case SuspiciousOperation():
            return _error_response(400, "bad_input", "The request is malformed or too large")
        case OperationalError() | InterfaceError():
            log.error("The database is unavailable", exc_info=error)
            return _error_response(
                503, "unavailable", "The server cannot use its database; try again"
            )
    log.error("An API request failed", exc_info=error)
    return _error_response(500, "server_error", "The server failed; its log has the cause")


def _error_response(status: int, code: str, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    body = ErrorSerializer({"error": {"code": code, "message": message}}).data
    return Response(body, status, headers=headers)


def _field_messages(detail: object, path: tuple[str, ...] = ()) -> list[str]:
    if isinstance(detail, dict):
        return [s for key, item in detail.items() for s in _field_messages(item, (*path, str(key)))]
    if isinstance(detail, list):
        return [sentence for item in detail for sentence in _field_messages(item, path)]
    return [f"{'.'.join(path)[:100]}: {detail}"]
