"""`rolloutweb serve`."""

import signal
import socket

import click

from rolloutweb.cli.server import explained, host_option, monitor_option, port_option
from rolloutweb.serving.signals import until_signalled


@click.command()
@port_option
@host_option
@monitor_option
def serve(port: int, host: str, monitor: socket.socket | None) -> None:
    """Run the pages, the API, a worker and the watcher.

    Data is kept in ROLLOUTWEB_DATA_DIR. Without DATABASE_URL and REDIS_URL, it uses SQLite and a
    Redis of its own.
    """
    from rolloutweb.serving.embedded import serving, wait_until_up

    with until_signalled(), explained(), serving(host, port) as url:
        from django.conf import settings
        from django.db import connection

        from dashboard.services.installation.setup import setup_path
        from rolloutweb.serving.monitor import monitored

        wait_until_up(url)
        lines = [f"Rolloutweb is serving at {url}", f"Its data is in {settings.DATA_DIR}"]
        if path := setup_path():
            lines.append(f"Create the first account with this one-time link: {url}{path}")
        connection.close()
        with monitored(monitor, lambda: True):
            click.echo("\n".join(lines))
            while True:
                signal.pause()
