"""The web process."""

import asyncio
import logging
import socket

import uvicorn

# A live page never ends its request, so shutdown waits only this long for open ones.
GRACE_SECONDS = 2


def serve_web(listener: socket.socket) -> None:
    listener.set_inheritable(False)
    logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
    config = uvicorn.Config(
        "rolloutweb.asgi:application",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # it would hold the one-time link
        server_header=False,
        proxy_headers=False,  # ROLLOUTWEB_PROXIES says which to believe
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    uvicorn.Server(config).run([listener])


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Cutting off live pages is part of every shutdown, and no error."""
    cancelled = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    return not cancelled and "timeout graceful shutdown exceeded" not in str(record.msg)
