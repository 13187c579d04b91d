import gc
import os
import sys
from pathlib import Path

SOURCE = Path(__file__).parent.parent
sys.path[:0] = [str(SOURCE / "supervisor"), str(SOURCE / "site"), str(SOURCE / "saves")]

# The probe's tests fork, which a pool of threads would not survive.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
# Two devices, for the tests of `pmap` and of sharded arrays.
os.environ.update(XLA_FLAGS="--xla_force_host_platform_device_count=2", KERAS_BACKEND="jax")


def pytest_collection_finish():
    """Each fork would otherwise search the libraries' objects, and copy every page that holds one."""
    gc.freeze()
