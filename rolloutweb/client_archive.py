"""The client commands as one file, which runs on a Python that has nothing installed.

It is built from the installed packages, so it always matches this server. The same packages give
the same bytes.
"""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.http import etag, require_safe

from rolloutweb.cli import SERVER_COMMANDS

# Plans are read and previewed without a server. `plan preview --kind` asks the workload kinds.
_OWN = ("rolloutweb.cli", "dashboard.plans", "dashboard.engine", "dashboard.kube")
# Each package, with the distribution that has its licence. Compiled modules are left out.
_DEPENDENCIES = {"click": "click", "rich": "rich", "urllib3": "urllib3", "yaml": "pyyaml"}
_SERVER_ONLY = {f"rolloutweb/cli/{name}.py" for name in (*SERVER_COMMANDS, "server")}
_SOURCE = (".py", ".yaml", ".lua")
_MAIN = b"""\
import sys

if sys.version_info < (3, 11):
    sys.exit("rolloutweb needs Python 3.11 or later, and this is " + sys.version.split()[0])

from rolloutweb.cli import main

main(prog_name="rolloutweb")
"""


@cache
def build() -> bytes:
    buffer = io.BytesIO()
    buffer.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(_files()):
            entry = zipfile.ZipInfo(name)  # it has a fixed date
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@login_not_required
@require_safe
@cache_control(no_cache=True)
@etag(lambda request: hashlib.sha256(build()).hexdigest())
def download(request: HttpRequest) -> HttpResponse:
    """Anyone may have it: it holds the program, and nothing of this installation."""
    headers = {"Content-Disposition": 'attachment; filename="rolloutweb.pyz"'}
    return HttpResponse(build(), content_type="application/zip", headers=headers)


def _files() -> Iterator[tuple[str, bytes]]:
    yield "__main__.py", _MAIN
    for package in ("rolloutweb", "dashboard"):
        yield f"{package}/__init__.py", b""
    for package in (*_OWN, *_DEPENDENCIES):
        yield from _sources(package)
    for distribution in ("rolloutweb", *_DEPENDENCIES.values()):
        yield from _records(distribution)


def _sources(package: str) -> Iterator[tuple[str, bytes]]:
    spec = find_spec(package)
    assert spec
    assert spec.origin
    root = Path(spec.origin).parent
    for path in root.rglob("*"):
        name = f"{package.replace('.', '/')}/{path.relative_to(root).as_posix()}"
        if path.suffix in _SOURCE and name not in _SERVER_ONLY:
            yield name, path.read_bytes()


def _records(name: str) -> Iterator[tuple[str, bytes]]:
    """Its version, which `--version` reads, and its licence files."""
    found = metadata.distribution(name)
    folder = f"{name}-{found.version}.dist-info"
    record = f"Metadata-Version: 2.1\nName: {name}\nVersion: {found.version}\n"
    yield f"{folder}/METADATA", record.encode()
    for file in found.files or ():
        is_licence = file.name.upper().startswith(("LICENSE", "COPYING", "NOTICE"))
        if is_licence and file.parts[0].endswith(".dist-info"):
            yield f"{folder}/licenses/{file.name}", file.read_binary()
