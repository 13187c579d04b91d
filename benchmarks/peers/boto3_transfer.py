"""Moves a folder with boto3's transfer manager and prints its cost: boto3_transfer.py up|down FOLDER S3_URI"""

import json
import resource
import sys
import time
from pathlib import Path

import boto3
from boto3.s3.transfer import TransferConfig, create_transfer_manager


def main(direction: str, folder: Path, uri: str) -> None:
    bucket, prefix = uri.removeprefix("s3://").split("/", 1)
    client = boto3.client("s3")
    start = time.perf_counter()
    with create_transfer_manager(client, TransferConfig()) as manager:
        if direction == "up":
            moves = [manager.upload(str(path), bucket, f"{prefix}/{path.name}") for path in folder.iterdir()]
        else:
            folder.mkdir()
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{prefix}/")
            keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
            moves = [manager.download(bucket, key, str(folder / Path(key).name)) for key in keys]
        for move in moves:
            move.result()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(json.dumps({"seconds": time.perf_counter() - start, "megabytes": megabytes}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
