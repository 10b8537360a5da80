"""Which schedulers a command will talk to. test_networks.py has real ones on other hosts."""

import socket

import pytest

from commands.sweep.trainer import call, trainer
from mlperf_harness.execution.cluster.security import require_closed
from mlperf_harness.formats.errors import InputError


@pytest.mark.parametrize(
    "address", ["tcp://127.0.0.1:1", "127.8.0.1:1", "localhost:1", "tcp://[::1]:1", "tls://192.0.2.1:1"]
)
def test_loopback_and_tls_are_closed_to_strangers(address):
    require_closed(address, "The scheduler")


@pytest.mark.parametrize(
    "address",
    [
        "192.0.2.1:1",
        "tcp://0.0.0.0:1",
        "tcp://:1",
        "tcp://[::]:1",
        "ws://192.0.2.1:1",
        "tcp://127.0.0.1.invalid:1",
    ],
)
def test_any_other_address_is_refused(address):
    with pytest.raises(InputError, match="mlperf key cluster"):
        require_closed(address, "The scheduler")


@pytest.mark.parametrize(
    ("address", "cause"),
    [("tcp://192.0.2.1:8786", "neither on loopback"), ("tls://127.0.0.1:1", "no certificate")],
)
def test_a_command_refuses_before_it_connects(address, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it connected"))
    monkeypatch.setattr("mlperf_harness.execution.cluster.link._knock", lambda _: pytest.fail("it connected"))
    answer = call(
        "run", "--registry", trainer(tmp_path / "r"), "--output-dir", tmp_path / "o", "--scheduler", address
    )
    assert (answer.code, cause in answer.err) == (2, True)


def test_the_certificate_is_private_and_no_file_is_overwritten(tmp_path):
    made = call("key", "cluster", "--format=json", env={"XDG_CONFIG_HOME": tmp_path}).ok().json
    file = tmp_path / "mlperf-edu/cluster.yaml"
    assert (made, file.stat().st_mode & 0o777) == ({"path": str(file), "created": True}, 0o600)
    before = file.read_bytes()
    assert "Kept" in call("key", "cluster", file).ok().out
    assert file.read_bytes() == before
    file.write_text("mine: true")
    assert (call("key", "cluster", file).code, file.read_text()) == (2, "mine: true")
