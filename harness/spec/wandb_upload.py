"""Logs a folder as a Weights & Biases artifact: wandb_upload.py FOLDER NAME [PROJECT]"""

import importlib
import re
import sys


def main(folder: str, name: str, project: str = "") -> None:
    wandb = importlib.import_module("wandb")
    entity, _, project = project.rpartition("/")
    with wandb.init(entity=entity or None, project=project or None, job_type="upload-checkpoints", name=name) as run:
        artifact = wandb.Artifact(re.sub(r"[^A-Za-z0-9_.-]", "-", name), type="model")
        artifact.add_dir(folder)
        run.log_artifact(artifact)


if __name__ == "__main__":
    main(*sys.argv[1:])
