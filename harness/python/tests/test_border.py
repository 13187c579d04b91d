import errno
import socket
import struct

import names
import pytest
from border import Border
from calls import socket_call


@pytest.fixture
def client():
    with socket.socket() as own:
        yield own


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as own:
        yield own


def border_of(is_private=False, ports=(), told=None):
    settings = {"isPrivate": is_private, "addresses": [], "ports": list(ports)}
    return Border(settings, lambda name: None, lambda **event: told is not None and told.append(event))


def test_a_run_reaches_its_own_server_and_not_anothers(client, listener):
    border, place = border_of(), listener.getsockname()
    assert border.refusal_of(socket_call("connect", client, *place)) == errno.ECONNREFUSED
    assert border.unreached() == [f"127.0.0.1:{place[1]}"]
    border.on_bind(socket_call("bind", listener, *place))
    assert border.refusal_of(socket_call("connect", client, *place)) is None
    # It was only too early.
    assert border.unreached() == []


def test_the_private_s3_is_reached_at_its_one_address(client, listener):
    port = listener.getsockname()[1]
    refusal = lambda host: border_of(ports=[port]).refusal_of(socket_call("connect", client, host, port))  # noqa: E731
    assert [refusal(host) for host in ("127.0.0.1", "::ffff:127.0.0.1", "127.0.0.2")] == [
        None,
        None,
        errno.ECONNREFUSED,
    ]


@pytest.mark.parametrize("is_private", [False, True])
def test_other_hosts_are_refused_and_named_without_a_flood(client, is_private):
    told = []
    border = border_of(is_private, told=told)
    for host in ["2001:db8::1", *["203.0.113.1"] * 300]:
        assert border.refusal_of(socket_call("connect", client, host, 443)) == errno.ENETUNREACH
    assert border.unreached() == ["[2001:db8::1]:443", "203.0.113.1:443"]
    assert len(told) < 110 and told[-1]["times"] == 301


def test_a_socket_file_is_reached_only_if_the_run_bound_it(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    border = border_of(is_private=True)
    (tmp_path / "server").touch()
    (tmp_path / "link").symlink_to("server")
    refusals = lambda: [border.refusal_of(socket_call("connect", client, name)) for name in ("link", "none")]  # noqa: E731
    assert refusals() == [errno.ECONNREFUSED, errno.ENOENT]
    assert border.unreached() == [str(tmp_path / "server")]
    border.on_bind(socket_call("bind", client, "server"))
    assert refusals() == [None, errno.ENOENT]


def test_an_abstract_socket_is_the_runs_own_only_in_a_private_network(client):
    refusals = [border_of(is_private).refusal_of(socket_call("connect", client, "\0a")) for is_private in (True, False)]
    assert refusals == [None, errno.ECONNREFUSED]


def test_the_name_server_knows_the_machine_alone_and_notes_other_names(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Box")
    monkeypatch.setattr(names, "_search_domains", lambda: ["corp.test"])
    unknown = []
    with names.NameServer("127.0.0.9", unknown.append).client() as asker:
        asker.settimeout(30)

        def reply_to(name):
            labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
            asker.send(b"id" + bytes(10) + labels + b"\0" + names.IPV4_QUESTION)
            reply = asker.recv(1500)
            identity, flags, _, answers = struct.unpack_from("!2s3H", reply)
            assert identity == b"id"
            return socket.inet_ntoa(reply[-4:]) if answers else flags

        asker.send(b"torn")
        assert [reply_to(name) for name in ("BOX", "box.corp.test")] == ["127.0.0.9"] * 2
        assert {reply_to(name) for name in ("hub.test.corp.test", "1.in-addr.arpa")} == {names.NO_SUCH_NAME}
    assert unknown == ["hub.test"]
