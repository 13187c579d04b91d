"""What a job or a step is given, and the variables that tell it so."""

from __future__ import annotations

import math
import os
import pwd
import re
from typing import Any

from cluster import node_list, node_name
from slurm_options import UsageError, count_in

# Each is a process of this machine.
MOST_TASKS = 64
# Options that become a variable of their name, as in SLURM_GPUS_PER_NODE.
AS_GIVEN = "cpus-per-task", "ntasks-per-node", "gpus", "gpus-per-node", "gpus-per-task", "cpus-per-gpu"
OF_THE_JOB = {"job-name": "NAME", "account": "ACCOUNT", "partition": "PARTITION", "qos": "QOS"}


def tasks_on_nodes(values: dict[str, str], usual_nodes: int = 1, usual_tasks: int | None = None) -> list[int]:
    """How many tasks each node gets."""
    nodes, tasks, per_node = (count_in(values, name) for name in ("nodes", "ntasks", "ntasks-per-node"))
    nodes = nodes or (math.ceil(tasks / per_node) if tasks and per_node else usual_nodes)
    tasks = tasks or (per_node and nodes * per_node) or usual_tasks or nodes
    if tasks > MOST_TASKS:
        raise UsageError(
            f"This asks for {tasks} tasks, and spotcheck runs up to {MOST_TASKS}, all on this machine. "
            "Flags outrank directives, so give fewer after sbatch, as in --nodes=1 --ntasks-per-node=2"
        )
    nodes = min(nodes, tasks)
    return [tasks // nodes + (index < tasks % nodes) for index in range(nodes)]


def job_variables(values: dict[str, str], job: dict[str, Any]) -> dict[str, str]:
    tasks = job["tasks"]
    nodes = node_list(list(range(len(tasks))))
    cores = [count * (count_in(values, "cpus-per-task") or 1) for count in tasks]
    variables: dict[str, object] = {
        **dict.fromkeys(["JOB_ID", "JOBID"], job["id"]),
        **dict.fromkeys(["JOB_NODELIST", "NODELIST"], nodes),
        **dict.fromkeys(["JOB_NUM_NODES", "NNODES"], len(tasks)),
        **dict.fromkeys(["PROCID", "LOCALID", "NODEID", "GTIDS"], 0),
        **{name.upper().replace("-", "_"): values[name] for name in AS_GIVEN if name in values},
        **{f"JOB_{variable}": job[name] for name, variable in OF_THE_JOB.items() if name in job},
        **_array_variables(values.get("array"), job["id"]),
        "CLUSTER_NAME": "spotcheck",
        "CPUS_ON_NODE": cores[0],
        "JOB_CPUS_PER_NODE": compressed(cores),
        "TASKS_PER_NODE": compressed(tasks),
        "JOB_START_TIME": job["start"],
        "JOB_END_TIME": job["start"] + job["limit"],
        "JOB_UID": os.getuid(),
        "JOB_GID": os.getgid(),
        "JOB_USER": user_name(),
        "SUBMIT_DIR": job["submittedIn"],
        "SUBMIT_HOST": node_name(0),
    }
    if "ntasks" in values or "ntasks-per-node" in values:
        variables |= dict.fromkeys(["NTASKS", "NPROCS"], sum(tasks))
    if gpus := _gpus_on_a_node(values, tasks):
        variables |= {"GPUS_ON_NODE": gpus, "JOB_GPUS": ",".join(map(str, range(gpus)))}
    if memory := re.fullmatch(r"(\d+)([KMGT]?)B?", values.get("mem", "").upper()):
        variables["MEM_PER_NODE"] = int(memory[1]) * 1024 ** "KMGT".index(memory[2] or "M") // 1024
    if job["restarts"]:
        variables["RESTART_COUNT"] = job["restarts"]
    prefixed = {f"SLURM_{name}": str(value) for name, value in variables.items()}
    return {**prefixed, "SLURMD_NODENAME": node_name(0), "ENVIRONMENT": "BATCH"}


def task_variables(nodes: list[int], tasks: list[int], step: int) -> list[dict[str, str]]:
    """For each task of a step on these nodes, in the order of their ranks."""
    shared = {
        **dict.fromkeys(["STEP_ID", "STEPID"], step),
        **dict.fromkeys(["NTASKS", "NPROCS", "STEP_NUM_TASKS"], sum(tasks)),
        **dict.fromkeys(["NNODES", "STEP_NUM_NODES"], len(tasks)),
        **dict.fromkeys(["TASKS_PER_NODE", "STEP_TASKS_PER_NODE"], compressed(tasks)),
        "STEP_NODELIST": node_list(nodes),
        "LAUNCH_NODE_IPADDR": "127.0.0.1",
        "SRUN_COMM_HOST": "127.0.0.1",
    }
    variables = []
    for place, (node, count) in enumerate(zip(nodes, tasks)):
        ranks = range(sum(tasks[:place]), sum(tasks[:place]) + count)
        for local, rank in enumerate(ranks):
            own = {**shared, "PROCID": rank, "LOCALID": local, "NODEID": place, "GTIDS": ",".join(map(str, ranks))}
            prefixed = {f"SLURM_{name}": str(value) for name, value in own.items()}
            variables.append({**prefixed, "SLURMD_NODENAME": node_name(node)})
    return variables


def exported_by(values: dict[str, str]) -> dict[str, str]:
    """The variables that `--export` gives a value."""
    pairs = (entry.partition("=") for entry in values.get("export", "").split(","))
    return {name: value for name, equals, value in pairs if equals}


def compressed(counts: list[int]) -> str:
    """As in `4(x2),3`. The counts never rise."""
    runs = {count: counts.count(count) for count in counts}
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs.items())


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def _gpus_on_a_node(values: dict[str, str], tasks: list[int]) -> int:
    def count_of(name: str, pattern: str = r"(?:.*:)?(\d+)") -> int:
        match = re.fullmatch(pattern, values.get(name, ""))
        return int(match[1] or 1) if match else 0

    return (
        count_of("gres", r"gpu(?::[a-zA-Z][^:]*)?(?::(\d+))?")
        or count_of("gpus-per-node")
        or count_of("gpus-per-task") * tasks[0]
        or math.ceil(count_of("gpus") / len(tasks))
    )


def _array_variables(array: str | None, job_id: int) -> dict[str, object]:
    """Those of its first task."""
    if array is None:
        return {}
    spans = [re.fullmatch(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?", part) for part in array.partition("%")[0].split(",")]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1, int(span[3] or 1)) for span in spans if span]
    if not all(spans) or not all(ranges):
        raise UsageError(f'--array takes indexes such as 0-7 or 1,3,5, and not "{array}"')
    first, last = min(each[0] for each in ranges), max(each[-1] for each in ranges)
    task = {"ID": first, "MIN": first, "MAX": last, "COUNT": sum(map(len, ranges)), "STEP": ranges[0].step}
    return {"ARRAY_JOB_ID": job_id, **{f"ARRAY_TASK_{name}": value for name, value in task.items()}}
