"""The fixtures. pytest finds this module through the package's entry point."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from ._local_cloud import LocalCloud
from ._report import Report
from ._verify import verify


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "spotcheck_scenario(**rules): what goes wrong in this test's spotcheck_cloud")


@pytest.fixture
def spotcheck_verify(pytestconfig: pytest.Config) -> Callable[..., Report]:
    """`spotcheck.verify`, working in the project's root folder wherever pytest was started."""
    root = pytestconfig.rootpath
    return functools.partial(verify, cwd=root, settings={"evidence_dir": root / ".spotcheck"})


@pytest.fixture
def spotcheck_cloud(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[LocalCloud]:
    """A local cloud for this test alone. boto3 clients and processes that the test starts talk to it."""
    marker = request.node.get_closest_marker("spotcheck_scenario")
    with LocalCloud(marker.kwargs if marker else None) as cloud:
        for name in cloud.variables_to_unset:
            monkeypatch.delenv(name)
        for name, value in cloud.environment.items():
            monkeypatch.setenv(name, value)
        _refuse_other_clients(cloud.environment["AWS_ENDPOINT_URL"], monkeypatch)
        earlier = _replace_default_session(None)
        yield cloud
        _replace_default_session(earlier)


def _refuse_other_clients(endpoint: str, monkeypatch: pytest.MonkeyPatch) -> None:
    """A client that was made before the test, as at the top of a module, has the user's own keys and AWS's address."""
    try:
        sender = importlib.import_module("botocore.endpoint").Endpoint
    except ImportError:
        return
    prepare = sender.prepare_request

    def prepare_or_refuse(self: object, request: Any) -> Any:
        if "Authorization" in request.headers and not f"{request.url}/".startswith(f"{endpoint}/"):
            # This is no Exception, so a launcher's own retries cannot swallow it.
            pytest.fail(
                f"spotcheck_cloud stopped a call to {request.url.split('/')[2]}, which is not the local cloud. "
                "Make the client inside the test, with no endpoint of its own, or start the launcher as a process."
            )
        return prepare(self, request)

    monkeypatch.setattr(sender, "prepare_request", prepare_or_refuse)


def _replace_default_session(session: object) -> object:
    """`boto3.client` keeps the first credentials that it finds, and those must not cross into or out of the test."""
    boto3 = vars(sys.modules["boto3"]) if "boto3" in sys.modules else {}
    earlier = boto3.get("DEFAULT_SESSION")
    boto3["DEFAULT_SESSION"] = session
    return earlier
