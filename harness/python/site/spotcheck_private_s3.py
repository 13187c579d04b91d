"""Leads to a run's private S3 those Python clients that no variable can.

A warm interpreter imports its libraries before any run exists, so the endpoint is read as each client is made.
"""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

from spotcheck_imports import after_import
from spotcheck_steering import Steering

AWS_DOMAINS = ["amazonaws.com", "amazonaws.com.cn"]


def install() -> None:
    hook = ("before-endpoint-resolution", _steer_botocore)
    after_import("botocore.handlers", lambda handlers: handlers.BUILTIN_HANDLERS.append(hook))
    after_import("boto3.crt", _steer_crt)
    after_import("pyarrow.fs", _steer_pyarrow)
    after_import("tensorstore", _steer_tensorstore)


def _private_s3() -> str:
    return os.environ.get("SPOTCHECK_PRIVATE_S3", "")


def _is_steered(chosen: str | None) -> bool:
    """An endpoint that is not AWS's is the program's own choice, and stays."""
    host = (chosen or "").rpartition("://")[2].partition("/")[0].partition(":")[0]
    return bool(_private_s3()) and (not host or Steering("", AWS_DOMAINS).is_aws(host))


def _steer_botocore(builtins: dict[str, Any], model: Any, **_: Any) -> None:
    if not _private_s3():
        return
    if model.service_model.service_name == "s3":
        Steering(_private_s3(), AWS_DOMAINS).redirect(builtins)
    elif builtins.get("SDK::Endpoint") == _private_s3() and "SPOTCHECK_REACHES_AWS" in os.environ:
        # botocore knows each service's host, and holds whatever keys it signs with.
        builtins["SDK::Endpoint"] = None


def _steer_crt(module: Any) -> None:
    """boto3's CRT transfer client goes to the endpoint of the variables, but with TLS whatever its scheme."""
    create = module.create_s3_crt_client

    def create_plain(**options: Any) -> Any:
        is_private = os.environ.get("AWS_ENDPOINT_URL_S3") == _private_s3()
        return create(**{**options, "use_ssl": False} if is_private else options)

    module.create_s3_crt_client = create_plain


def _steer_pyarrow(module: Any) -> None:
    # A build may come without S3, and asking the module for it would then raise.
    original: Any = vars(module).get("S3FileSystem")
    if not original:
        return

    class StandsIn(type):
        """`from_uri` and unpickling still make the original, which is compiled and cannot be changed."""

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, original) if cls is S3FileSystem else super().__instancecheck__(instance)

    class S3FileSystem(original, metaclass=StandsIn):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            if _is_steered(options.get("endpoint_override")):
                options.update(endpoint_override=_private_s3(), scheme="http")
                options.pop("force_virtual_addressing", None)
            super().__init__(**options)

    S3FileSystem.__module__, S3FileSystem.__qualname__ = module.__name__, "S3FileSystem"
    module.S3FileSystem = S3FileSystem


def _steer_tensorstore(module: Any) -> None:
    def steered(spec: Any, kind: Any) -> Any:
        if "s3" not in repr(spec) or not isinstance(spec, (str, list, dict, kind)):
            return spec
        # This spells out each URL as the store that it stands for.
        whole = (spec if isinstance(spec, kind) else kind(spec)).to_json()
        changed = _with_endpoint(whole)
        return spec if changed == whole else changed

    def steering(open_store: Callable[..., Any], kind: Any) -> Callable[..., Any]:
        @functools.wraps(open_store)
        def open_steered(spec: Any, **options: Any) -> Any:
            if "kvstore" in options:
                options["kvstore"] = steered(options["kvstore"], module.KvStore.Spec)
            return open_store(steered(spec, kind), **options)

        return open_steered

    module.open = steering(module.open, module.Spec)
    module.KvStore.open = staticmethod(steering(module.KvStore.open, module.KvStore.Spec))


def _with_endpoint(spec: Any) -> Any:
    if isinstance(spec, list):
        return [_with_endpoint(each) for each in spec]
    if not isinstance(spec, dict):
        return spec
    if spec.get("driver") == "s3" and spec.get("bucket") and _is_steered(spec.get("endpoint")):
        return {**spec, "endpoint": _private_s3()}
    return {name: _with_endpoint(value) for name, value in spec.items()}
