"""Fetches a SageMaker job's secret variables from its launcher, before the program starts. handover.ts says how."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import sys
import time

import boto3

PATIENCE_SECONDS = 300


def receive_variables(uri: str, prime: int) -> dict[str, str]:
    bucket, _, folder = uri[len("s3://") :].partition("/")
    # boto3's default session would keep these credentials, and the variables may bring others for the loop.
    client = boto3.Session().client("s3")
    size = (prime.bit_length() + 7) // 8
    private_key = int.from_bytes(os.urandom(64), "big")
    name = os.urandom(16).hex()
    public_key = pow(2, private_key, prime).to_bytes(size, "big")
    client.put_object(Bucket=bucket, Key=f"{folder}/asks/{name}", Body=public_key.hex().encode())

    start = time.monotonic()
    while (waited := time.monotonic() - start) < PATIENCE_SECONDS:
        try:
            parcel = json.load(client.get_object(Bucket=bucket, Key=f"{folder}/parcels/{name}")["Body"])
        except client.exceptions.NoSuchKey:
            time.sleep(min(max(waited / 8, 0.005), 2))
            continue
        shared = pow(int(parcel["publicKey"], 16), private_key, prime).to_bytes(size, "big")
        encrypted = bytes.fromhex(parcel["variables"])
        stream = hashlib.shake_256(shared).digest(len(encrypted))
        return dict(json.loads(bytes(byte ^ stream[at] for at, byte in enumerate(encrypted))))
    raise SystemExit(f"No secrets came within {PATIENCE_SECONDS} s, so this job's launcher has ended. Start it again.")


if __name__ == "__main__":
    # For a shell to evaluate.
    for variable, value in receive_variables(sys.argv[1], int(sys.argv[2], 16)).items():
        sys.stdout.buffer.write(f"export {shlex.quote(f'{variable}={value}')}\n".encode())
