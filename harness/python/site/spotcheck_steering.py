"""Keeps a launcher under `spotcheck up` from calling AWS where it ignores the endpoint variables.

The SageMaker SDK, for one, spells out AWS's own address for STS.
"""

from __future__ import annotations

import os
import re
import sys
from typing import Any
from urllib.parse import urlsplit

from spotcheck_imports import after_import

# Anyone's data set may lie in a public bucket. The SageMaker SDK's telemetry is a plain download from one, too.
PUBLIC_FILES = re.compile(r"(?!sm-pysdk-t-)(.+\.)?s3[.-]")

# botocore refuses these together with an endpoint.
ENDPOINT_VARIANTS = ("AWS::UseFIPS", "AWS::UseDualStack", "AWS::S3::Accelerate")


def install() -> None:
    steering = Steering(os.environ["SPOTCHECK_STEER_TO"], os.environ["SPOTCHECK_STEER_FROM"].split(","))
    hook = ("before-endpoint-resolution", steering.redirect)
    after_import("botocore.handlers", lambda handlers: handlers.BUILTIN_HANDLERS.append(hook))
    sys.addaudithook(steering.refuse_lookup)


class Steering:
    def __init__(self, endpoint: str, domains: list[str]) -> None:
        self.endpoint = endpoint
        self.suffixes = tuple(f".{domain}" for domain in domains)

    def redirect(self, builtins: dict[str, Any], **_: Any) -> None:
        """An endpoint that is not AWS's is the launcher's own choice, and stays."""
        chosen = builtins.get("SDK::Endpoint")
        if not chosen or self.is_aws(urlsplit(chosen).hostname or ""):
            builtins["SDK::Endpoint"] = self.endpoint
        if builtins["SDK::Endpoint"] == self.endpoint:
            builtins.update(dict.fromkeys(ENDPOINT_VARIANTS, False))

    def refuse_lookup(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("socket.getaddrinfo", "socket.gethostbyname"):
            return
        host = arguments[0].decode() if isinstance(arguments[0], bytes) else str(arguments[0])
        if self.is_aws(host) and not PUBLIC_FILES.match(host):
            raise PermissionError(
                f"spotcheck up stopped a call to AWS at {host}, because its client ignores AWS_ENDPOINT_URL. "
                f"Give that client the endpoint {self.endpoint}, or make the call outside spotcheck up."
            )

    def is_aws(self, host: str) -> bool:
        return host.lower().rstrip(".").endswith(self.suffixes)
