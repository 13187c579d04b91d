"""Call `module:function`, and describe its exception in a file for the toolkit to classify."""

import importlib
import json
import sys
import traceback
from pathlib import Path


def main(target: str, outcome: Path) -> None:
    # This file's own folder must not shadow the job's modules.
    del sys.path[0]
    try:
        module, function = target.split(":")
        getattr(importlib.import_module(module), function)()
    except Exception as error:
        lineage = [f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__]
        raised = {
            "byUser": "sagemaker_training.errors.ClientError" in lineage,
            "message": str(error),
            "trace": traceback.format_exc(),
            "errno": str(getattr(error, "errno", None)),
        }
        outcome.write_text(json.dumps(raised))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
