import socket
import subprocess
import sys

import pytest

from rolloutweb import programs


@pytest.fixture
def offline(monkeypatch):
    """Sends all downloads to a loopback port that refuses them."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        yield


@pytest.fixture
def kubectl():
    return programs.program(programs.KUBERNETES_CLIENT, "kubectl")


@pytest.mark.processes
def test_a_cached_program_needs_neither_network_nor_rattler(kubectl, offline):
    script = (
        "import sys; from rolloutweb.programs import *; "
        "print(program(KUBERNETES_CLIENT, 'kubectl'), 'rattler' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True) == f"{kubectl} False\n"
    )


def test_a_half_installed_package_is_not_trusted(tmp_path, monkeypatch, offline):
    monkeypatch.setenv("ROLLOUTWEB_CACHE_DIR", str(tmp_path))
    left_over = tmp_path / "programs/etcd-3.4.16/bin/etcd"
    left_over.parent.mkdir(parents=True)
    left_over.touch()
    with pytest.raises(programs.ProgramUnavailable, match=r"Could not fetch etcd.*network"):
        programs.program("etcd==3.4.16", "etcd")
    assert not left_over.exists()


def test_an_unusable_cache_directory_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ROLLOUTWEB_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(programs.ProgramUnavailable, match="ROLLOUTWEB_CACHE_DIR"):
        programs.program(programs.ETCD, "etcd")


@pytest.mark.processes
def test_a_program_that_the_package_lacks_is_named():
    with pytest.raises(programs.ProgramUnavailable, match="has no program kubeadm"):
        programs.program(programs.KUBERNETES_CLIENT, "kubeadm")


def test_a_redis_on_the_path_comes_first(tmp_path, monkeypatch):
    (tmp_path / "redis-server").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert programs.redis_server() == tmp_path / "redis-server"
