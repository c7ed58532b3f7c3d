"""The sandbox's own raw-JSON client for its API server."""

import base64
import json
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import urllib3

Json = dict[str, Any]

APPLY = "application/apply-patch+yaml"


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        config = json.loads(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._headers = {
            "Authorization": f"Bearer {config['users'][0]['user']['token']}",
            "User-Agent": "sandbox",
        }
        self._pool = urllib3.connection_from_url(
            cluster["server"],
            ssl_context=ssl.create_default_context(cadata=authority),
            maxsize=16,
            retries=False,
            timeout=urllib3.Timeout(connect=10, read=70),
        )

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        content_type: str = "application/json",
    ) -> Json:
        response = self._pool.urlopen(
            method,
            path,
            # A ControllerRevision's data is compared as bytes, so encode it one way.
            # As Go encodes it, or no later patch to a ControllerRevision would be accepted.
            body=None if body is None else json.dumps(body, sort_keys=True, separators=(",", ":")),
            headers={**self._headers, "Content-Type": content_type},
        )
        _raise_for_status(response)
        is_json = "json" in response.headers.get("Content-Type", "")
        return json.loads(response.data) if is_json else {}

    def get(self, path: str) -> Json:
        return self.request("GET", path)

    def apply(self, path: str, body: Json) -> Json:
        return self.request("PATCH", f"{path}?fieldManager=sandbox&force=true", body, APPLY)

    def watch(self, path: str, version: str) -> Iterator[tuple[str, Json]]:
        """Events after `version`, bookmarks included, until the server ends the stream."""
        query = f"watch=true&allowWatchBookmarks=true&timeoutSeconds=60&resourceVersion={version}"
        response = self._pool.urlopen(
            "GET", f"{path}?{query}", headers=self._headers, preload_content=False
        )
        try:
            _raise_for_status(response)
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]
        finally:
            response.close()
            response.release_conn()

    def close(self) -> None:
        self._pool.close()


def _raise_for_status(response: urllib3.BaseHTTPResponse) -> None:
    if response.status >= 400:
        try:
            message = json.loads(response.data)["message"]
        except (ValueError, KeyError):
            message = response.data.decode(errors="replace")
        raise ApiError(response.status, message)


def pod_path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
