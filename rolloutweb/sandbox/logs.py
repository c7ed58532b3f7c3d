"""The kubelet's log endpoint, which the API server calls for `kubectl logs`."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from rolloutweb.sandbox.api import Json
from rolloutweb.sandbox.control import Mirror
from rolloutweb.sandbox.identity import HOST


def serve_logs(pods: Mirror, certificate: Path, key: Path) -> int:
    """Serves in the background and returns the port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            pod_key, _, container = url.path.removeprefix("/containerLogs/").rpartition("/")
            pod = pods.objects.get(pod_key, {})
            code, text = _log(pod, container, dict(parse_qsl(url.query)))
            self.send_response(code)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(text.encode())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = ThreadingHTTPServer((HOST, 0), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=[60], daemon=True).start()
    return server.server_port


def _log(pod: Json, name: str, options: dict[str, str]) -> tuple[int, str]:
    status = pod.get("status", {})
    statuses = [*status.get("containerStatuses", []), *status.get("initContainerStatuses", [])]
    container = next((each for each in statuses if each["name"] == name), None)
    if container is None:
        return 404, f'container "{name}" not found'
    state, last = container["state"], container["lastState"].get("terminated")
    if options.get("previous") == "true":
        if not (run := last):
            return 400, f'container "{name}" has no previous run'
    elif not (run := state.get("running") or state.get("terminated") or last):
        return 400, f'container "{name}" is waiting to start: {state["waiting"]["reason"]}'

    lines = ["simulated container: no program runs on a sandbox node", f"starting {name}"]
    if "exitCode" not in run:
        lines.append(f"{container['image']} is {'ready' if container['ready'] else 'not ready'}")
    elif run["exitCode"] == 1:
        lines.append('fatal: the image has "crash" in its name; exit status 1')
    else:
        lines.append("stopped")
    if "tailLines" in options:
        lines = lines[max(len(lines) - int(options["tailLines"]), 0) :]
    stamp = f"{run['startedAt']} " if options.get("timestamps") == "true" else ""
    return 200, "".join(f"{stamp}{line}\n" for line in lines)
