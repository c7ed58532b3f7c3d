"""What the server commands share. Django is imported only once one of them runs."""

import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import click

from rolloutweb.serving import CannotServe, address

NAMESPACE = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
Command = TypeVar("Command", bound=Callable[..., None])

host_option = click.option(
    "--host", default="127.0.0.1", show_default=True, help="The address to listen on."
)
port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    metavar="N",
    show_default=True,
    help="The port to listen on; 0 takes any free one.",
)


def _monitor(_: click.Context, __: click.Parameter, text: str | None) -> socket.socket | None:
    if text is None:
        return None
    host, _colon, port = text.rpartition(":")
    if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
        raise click.BadParameter("write it as PORT or HOST:PORT")
    with explained():
        return address.bind(host.strip("[]") or "127.0.0.1", int(port), "--monitor")


monitor_option = click.option(
    "--monitor",
    metavar="[HOST:]PORT",
    callback=_monitor,
    help="Serve /metrics and /healthz here, without a login. The host defaults to 127.0.0.1.",
)


def namespaces_option(help: str) -> Callable[[Command], Command]:
    return click.option("--namespaces", metavar="A,B", callback=_namespaces, help=help)


def _namespaces(_: click.Context, __: click.Parameter, text: str | None) -> list[str]:
    names = [word.strip() for word in (text or "").split(",") if word.strip()]
    if text is not None and not names:
        # An unset shell variable must not hand over the whole cluster.
        raise click.UsageError("--namespaces names no namespace. Leave it out to give all.")
    for name in names:
        if not re.fullmatch(NAMESPACE, name):
            raise click.BadParameter(f"'{name}' is not a valid namespace name")
    return list(dict.fromkeys(names))


class BadInput(click.ClickException):
    exit_code = 2


@contextmanager
def explained() -> Iterator[None]:
    """Turn a startup error into a message without a traceback."""
    from django.core.exceptions import ImproperlyConfigured

    try:
        yield
    except (CannotServe, ImproperlyConfigured) as error:
        raise click.ClickException(str(error)) from error
    except OSError as error:
        if not error.filename:
            raise
        raise click.ClickException(f"Cannot use {error.filename}: {error.strerror}.") from error


@contextmanager
def installation(*, check_keys: bool = True) -> Iterator[None]:
    """Inside, the database is up to date, and a service's refusal becomes a message."""
    from django.db import Error

    from dashboard.services.common import errors
    from rolloutweb.serving.startup import prepare

    with explained():
        prepare(check_keys=check_keys)
    try:
        yield
    except errors.BadInput as error:
        raise BadInput(error.message) from error
    except errors.Refusal as error:
        raise click.ClickException(error.message) from error
    except Error as error:
        raise click.ClickException(f"The database returned an error: {error}") from error
