"""A test file imports helpers only from tests/support or from its own folder, never from a test."""

import ast
from importlib.util import resolve_name

import pytest

from tests.support.schema import ROOT


def imported_by(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def forbidden_imports(source, package):
    def is_forbidden(name):
        is_test = any(part == "conftest" or part.startswith("test_") for part in name.split("."))
        return is_test or not name.startswith(("tests.support.", f"{package}."))

    ours = [name for name in imported_by(source, package) if name.startswith("tests.")]
    return list(filter(is_forbidden, ours))


def test_shared_helpers_are_in_support():
    found = {}
    for path in (ROOT / "tests").rglob("*.py"):
        package = ".".join(path.relative_to(ROOT).parent.parts)
        if names := forbidden_imports(path.read_text(), package):
            found[str(path.relative_to(ROOT))] = names
    assert not found, f"Move these helpers to tests/support: {found}"


@pytest.mark.parametrize(
    "source",
    [
        "from tests.web.test_routes import MATRIX",
        "from tests.web import test_routes",
        "from .conftest import cast",
        "import tests.conftest",
        "from tests.api.world import build",
    ],
)
def test_a_forbidden_import_is_found(source):
    assert forbidden_imports(source, "tests.web")
