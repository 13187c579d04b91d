import json
import re

import pytest
import torch._dynamo
import torch.distributed.checkpoint
import torch.distributed.fsdp
from watched import KILLED, Job, assert_passes, assert_stopped

TEMPLATE = """
import copy, glob, os, pickle, signal, sys, threading, time, torch
import torch.distributed as dist
if "RANK" in os.environ:
    dist.init_process_group("gloo")
#seed
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
trained = torch.nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
#make
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
#more

def state():
    parts = {"model": model.state_dict(), "scheduler": scheduler.state_dict(), "random": torch.get_rng_state()}
    #gather
    return {**parts, "step": step}

def save():
    #save

step = 0
if saves := sorted(glob.glob("step-*")):
    #read
    step = saved["step"]
    #load_weights
    #load_optimizer
    #load_rest
    #after_load

for step in range(step + 1, 1000):
    #draw
    #train
    print(step, float(model[0].weight.detach().sum()).hex())
    #after_step
    if step % 4 == 0 and RANK == 0:
        save()
    #after_save
    if step == UNTIL:
        if dist.is_initialized():
            dist.barrier()
            time.sleep(0.1)
        #end
"""
DEFAULTS = {
    "seed": "",
    "make": "optimizer = torch.optim.Adam(model.parameters(), 0.01)",
    "more": "",
    "gather": 'parts["optimizer"] = optimizer.state_dict()',
    "save": 'torch.save(state(), f"step-{step:03}")',
    "read": "saved = torch.load(saves[-1])",
    "load_weights": 'model.load_state_dict(saved["model"])',
    "load_optimizer": 'optimizer.load_state_dict(saved["optimizer"])',
    "load_rest": 'scheduler.load_state_dict(saved["scheduler"]); torch.set_rng_state(saved["random"])',
    "after_load": "",
    "draw": "batch = torch.randn(6, 4, generator=torch.Generator().manual_seed(10 * step + RANK))",
    "train": "optimizer.zero_grad(); trained(batch).square().mean().backward(); optimizer.step(); scheduler.step()",
    "after_step": "",
    "after_save": "",
    "end": "os.kill(os.getpid(), signal.SIGKILL)",
}
SEEDED = {"seed": "torch.manual_seed(0)"}
NO_MOMENTS = {"make": "optimizer = torch.optim.SGD(model.parameters(), 0.01)"}
LOADS_NOTHING = {"read": 'saved = {"step": 0}', "load_weights": "", "load_optimizer": "", "load_rest": ""}
IN_A_THREAD = """
    copied = copy.deepcopy(state())
    write = lambda path=f"step-{step:03}": (step < 12 or time.sleep(60), torch.save(copied, "p"), os.rename("p", path))
    threading.Thread(target=write).start()
    torch.save(model.state_dict(), "export")
    time.sleep(0.1)"""


@pytest.fixture
def job(tmp_path):
    return lambda **pieces: Job(tmp_path, TEMPLATE, DEFAULTS, **pieces)


SOUND = {
    "plain": {},
    "no moments": NO_MOMENTS,
    "accumulation": {
        "train": """
            for half in batch.split(3):
                trained(half).square().mean().backward()
            optimizer.step(); optimizer.zero_grad(); scheduler.step()"""
    },
    "a scheduler that steps after the save": {
        "train": "optimizer.zero_grad(); trained(batch).square().mean().backward(); optimizer.step()",
        "after_save": "scheduler.step()",
        "after_load": "scheduler.step()",
        "more": "import warnings; warnings.simplefilter('ignore')",
    },
    "a scaler that skips steps": {
        "more": 'scaler = torch.amp.GradScaler("cpu", init_scale=4.0)',
        "gather": 'parts |= {"optimizer": optimizer.state_dict(), "scaler": scaler.state_dict()}',
        "after_load": 'scaler.load_state_dict(saved["scaler"])',
        "train": """
            optimizer.zero_grad()
            scaler.scale(trained(batch).square().mean() * (float("inf") if step in (5, 8, 13) else 1)).backward()
            scaler.step(optimizer); scaler.update(); scheduler.step()""",
    },
    "two optimizers": {
        "more": "critic = torch.nn.Linear(4, 1); second = torch.optim.Adam(critic.parameters())",
        "gather": 'parts |= {"optimizer": optimizer.state_dict(), "c": critic.state_dict(), "s": second.state_dict()}',
        "after_load": 'critic.load_state_dict(saved["c"]); second.load_state_dict(saved["s"])',
        "after_step": "second.zero_grad(); critic(batch).square().mean().backward(); second.step()",
    },
    "a better model that is saved apart": {"after_save": 'if step % 4 == 1: torch.save(state(), "best")'},
    "an evaluation after each save": {
        "after_save": "with torch.no_grad(): model.eval(); model(batch + 1); model.train()"
    },
    "a thread that is killed before it writes": {"save": IN_A_THREAD},
    "a way of writing that the watch does not know": {
        "save": 'open(f"step-{step:03}", "wb").write(pickle.dumps(state()))',
        "read": 'saved = pickle.loads(open(saves[-1], "rb").read())',
    },
    "a loader with a worker": {
        "draw": """
            rows = torch.randn(6, 4, generator=torch.Generator().manual_seed(step))
            (batch,) = torch.utils.data.DataLoader(rows, 6, num_workers=step % 4 == 1, generator=torch.Generator())"""
    },
}


@pytest.mark.parametrize("habit", SOUND)
def test_a_sound_job_passes_when_it_is_killed_after_a_save_and_at_one(job, habit):
    own = job(**SOUND[habit])
    assert own.start(until=14 if "thread" in habit else 6).said == ""
    assert_passes(own.start(until=12))
    assert_passes(own.start(until=14))


BROKEN = {
    "weights that are not loaded": ({"load_weights": ""}, "weights", "model is not loaded", "torch.load("),
    "weights that are not loaded, with no moments": (
        {"load_weights": "", **NO_MOMENTS},
        "weights",
        "model is",
        "load(",
    ),
    "an optimizer that is not loaded, beside data that is read as a save is": (
        {
            "load_optimizer": "",
            "more": 'torch.save(torch.ones(6, 4), "rows")',
            "draw": 'batch = torch.load("rows") * step',
        },
        "optimizer",
        "optimizer is not loaded",
        "torch.load(saves",
    ),
    "an optimizer that is not loaded": ({"load_optimizer": ""}, "optimizer", "optimizer is not loaded", "torch.load("),
    "an optimizer that is never saved": (
        {"load_optimizer": "", "gather": ""},
        "optimizer",
        "optimizer is never saved",
        "torch.save(",
    ),
    "an optimizer that is made anew": (
        {"after_load": "optimizer = scheduler.optimizer = torch.optim.Adam(model.parameters(), 0.01)"},
        "optimizer",
        "optimizer is made anew after the load",
        "optimizer.load_state_dict",
    ),
    "a schedule that is not loaded": (
        {"load_rest": 'torch.set_rng_state(saved["random"])'},
        "schedule",
        "scheduler is not loaded",
        "torch.load(",
    ),
    "weights that are rounded": (
        {"load_weights": 'model.load_state_dict({k: v.bfloat16() for k, v in saved["model"].items()})'},
        "weights",
        None,
        "bfloat16",
    ),
}


@pytest.mark.parametrize("killed_after", [8, 10])
@pytest.mark.parametrize("fault", BROKEN)
def test_a_lost_part_is_named_with_its_cause_and_line(job, fault, killed_after):
    pieces, part, cause, line = BROKEN[fault]
    own = job(**pieces)
    own.start(until=killed_after)
    ended = own.start(until=20)
    assert_stopped(ended, "FAIL diverged", f"state     {part}", f"source    train.py:{own.line_of(line)} ")
    assert f"cause     {cause}" in ended.said if cause else "cause  " not in ended.said


@pytest.mark.parametrize("part", ["weights", "optimizer", "schedule"])
def test_without_node_the_part_is_named_and_the_report_has_the_cause(job, part):
    pieces, _, cause, _ = next(each for each in BROKEN.values() if each[1] == part)
    job().start(until=6, node=False)
    assert job().start(until=10, node=False).said.startswith("spotcheck: These match")
    assert_stopped((own := job(**pieces)).start(until=20, node=False), f"was loaded: {part} (")
    report = own.report()
    assert [(each["verdict"], each["wasStopped"]) for each in report["resumes"]] == [("pass", False), ("fail", True)]
    assert report["findings"][0]["likelyCause"].startswith(cause)


@pytest.mark.parametrize("node", [True, False])
@pytest.mark.parametrize("habit", [{}, SEEDED, NO_MOMENTS], ids=["unseeded", "seeded", "no moments"])
def test_starting_over_is_a_finding_once_a_save_is_finished(job, habit, node):
    own = job(**habit, **LOADS_NOTHING)
    own.start(until=3)
    assert "FAIL" not in own.start(until=6, node=node).said
    words = "lost-work" if node else "match no save"
    assert_stopped(own.start(until=9, node=node), words)


def test_going_back_behind_a_finished_save_is_lost_work_and_has_its_cost(job):
    own = job(read="saved = torch.load(saves[0])")
    own.start(until=14)
    assert "went back to step 5, though a save was finished after step 12" in own.start(until=6, stop=False).said
    (resume,) = own.report()["resumes"]
    assert resume["savedAfter"] == 4 and 8 <= resume["stepsLost"] <= 10 and resume["hoursLost"] > 0


def test_a_save_that_is_older_than_all_records_is_known_by_the_optimizers_count(job):
    own = job(read="saved = torch.load(saves[0])")
    own.start(until=150)
    assert_stopped(own.start(until=200), "went back to step 5")


def test_a_save_at_exit_counts_as_finished(job):
    own = job(end="save(); sys.exit(0)", read="saved = torch.load(saves[0])")
    own.start(until=7)
    assert_stopped(own.start(until=9), "finished after step 7")


def test_a_save_that_has_no_record_is_inconclusive_and_stops_nothing(job):
    own = job()
    own.start(until=6)
    own.start(until=14, is_watched=False)
    ended = own.start(until=18)
    assert "INCONCLUSIVE" in ended.said and ended.codes == [KILLED]
    assert_passes(own.start(until=19))
    assert [each["verdict"] for each in own.report()["resumes"]] == ["inconclusive", "pass"]


def test_a_lost_generator_stops_no_job_and_can_be_allowed(job):
    own = job(load_rest='scheduler.load_state_dict(saved["scheduler"])', draw="batch = torch.randn(6, 4)")
    own.start(until=6)
    ended = own.start(until=10)
    assert "the random state was not restored" in ended.said and ended.codes == [KILLED]
    assert_passes(own.start(until=14, allow=["random", "data"]))


def test_a_first_batch_that_did_not_follow_the_save_is_named(job):
    more = "rows = iter(torch.randn(99, 6, 4, generator=torch.Generator().manual_seed(1)))"
    own = job(more=more, draw="batch = next(rows)")
    own.start(until=6)
    assert_stopped(own.start(until=10), "data: the restart repeats batches")
    assert_passes(own.start(until=10, allow=["data"]))


def test_a_baseline_accepts_what_it_lists_and_nothing_else(job, tmp_path):
    own = job(load_rest='torch.set_rng_state(saved["random"])')
    own.start(until=6)
    assert_stopped(own.start(until=10), "schedule")
    own.report("--write-baseline", "known.json")
    known = str(tmp_path / "known.json")
    assert_passes(own.start(until=10, baseline=known))
    assert own.report("--baseline", known)["verdict"] == "pass"
    assert_stopped(job(load_optimizer="").start(until=14, baseline=known), "optimizer")
    assert job(load_optimizer="").start(until=10, baseline=known, node=False).codes == [KILLED]


def test_a_save_is_known_by_what_was_read_if_nothing_of_it_is_loaded(job):
    job(**NO_MOMENTS).start(until=10)
    broken = job(**NO_MOMENTS, load_weights="", load_optimizer="", load_rest="")
    assert_stopped(broken.start(until=12), "state     weights", "its save at step 8")


SAVES_AGAIN = 'torch.save({**saved, "optimizer": optimizer.state_dict()}, saves[-1])'


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        ({"load_optimizer": "", "after_load": "save()"}, "optimizer is not loaded"),
        ({"load_optimizer": "", "after_load": SAVES_AGAIN}, "optimizer is not loaded"),
        ({"load_weights": "\n\n", "load_optimizer": "", "after_load": "save()"}, "FAIL"),
    ],
    ids=["at its line", "at a new line", "at a line that has moved"],
)
def test_a_restart_is_stopped_before_it_saves_over_a_good_save(job, tmp_path, edit, named):
    job().start(until=6)
    good = (tmp_path / "step-004").read_bytes()
    assert_stopped(job(**edit).start(until=10), named)
    assert (tmp_path / "step-004").read_bytes() == good
    assert "about to save" in job().report()["resumes"][0]["notes"][0]
    assert_passes(job(after_load=edit["after_load"]).start(until=10))


def test_what_else_a_restart_writes_while_it_loads_is_no_save(job):
    job().start(until=6)
    writes = 'optimizer.state_dict(); pickle.dumps(saved); torch.save(torch.ones(3), "cache")'
    assert_passes(job(load_weights=f"{DEFAULTS['load_weights']}; {writes}").start(until=10))


def test_a_stop_leaves_no_file_empty_that_the_program_has_opened(job, tmp_path):
    job().start(until=6)
    into_open_file = 'with open(saves[-1], "wb") as file: torch.save(state(), file)\nos.remove(saves[-1])'
    assert_stopped(job(load_optimizer="", after_load=into_open_file).start(until=10), "optimizer is not loaded")
    assert torch.load(tmp_path / "step-004")["step"] == 4


def test_another_rank_is_stopped_before_it_writes_a_file_of_its_own(job, tmp_path):
    job().start(until=6, ranks=2)
    own_file = 'if RANK: torch.save(optimizer.state_dict(), "own")'
    only_rank_0 = f"if RANK == 0: {DEFAULTS['load_optimizer']}"
    broken = job(load_optimizer=only_rank_0, after_load=f"{own_file}\nsys.exit(1)")
    assert_stopped(broken.start(until=10, ranks=2), "optimizer on rank 1")
    assert not (tmp_path / "own").exists()
    assert_passes(job(after_load=own_file).start(until=10, ranks=2))


def test_a_handler_may_save_in_the_middle_of_a_step(job):
    more = "model[2].register_forward_hook(lambda *_: save() if step == 7 and not saves else None)"
    own = job(more=more, after_load="step -= 1")
    own.start(until=7)
    assert_passes(own.start(until=9))


@pytest.mark.parametrize("stop", [True, False])
def test_every_rank_ends_when_one_has_lost_its_optimizer(job, stop):
    job().start(until=6, ranks=2)
    assert_passes(job().start(until=10, ranks=2))
    ended = job(load_optimizer=f"if RANK == 0: {DEFAULTS['load_optimizer']}").start(until=11, ranks=2, stop=stop)
    assert "optimizer on rank 1" in ended.said and ended.said.count("FAIL") == 1
    assert (ended.codes, bool(ended.printed)) == (([1, 1], False) if stop else ([KILLED] * 2, True))


def test_ranks_that_load_different_saves_disagree(job):
    own = job(read="saved = torch.load(saves[-1 - RANK])")
    own.start(until=10, ranks=2)
    assert_stopped(own.start(until=20, ranks=2), "ranks-disagree", "rank 0 at step 9, rank 1 at step 5")


SHARDED = {
    "make": """
        from torch.distributed.checkpoint import load, save as write
        from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
        from torch.distributed.device_mesh import init_device_mesh
        trained = model = torch.nn.Sequential(torch.nn.Linear(4, 9001), torch.nn.Linear(9001, 1))
        torch.distributed.fsdp.fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        import warnings; warnings.simplefilter("ignore")""",
    "gather": 'parts["model"], parts["optimizer"] = get_state_dict(model, optimizer)',
    "save": "pass",
    "after_save": 'if step % 4 == 0: write(state(), checkpoint_id=f"step-{step:03}")',
    "read": "load(saved := state(), checkpoint_id=saves[-1])",
    "load_weights": "",
    "load_optimizer": """
        set_state_dict(model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"])""",
}


@pytest.mark.parametrize("style", [{}, SHARDED], ids=["ddp", "fsdp"])
def test_a_job_may_come_back_with_another_number_of_ranks(job, style):
    job(**style).start(until=6, ranks=2)
    assert_passes(job(**style).start(until=10, ranks=3))
    assert_passes(job(**style).start(until=14, ranks=1))
    spoil = 'own = model[0].weight.data; RANK and getattr(own, "to_local", lambda: own)().mul_(2)'
    assert_stopped(job(**style, after_load=spoil).start(until=20, ranks=2), "weights were not restored")


def test_it_changes_no_number(job, tmp_path):
    own = job(**SEEDED)
    printed = []
    for is_watched in True, False:
        printed.append([own.start(until=until, is_watched=is_watched).printed for until in (6, 14)])
        for path in tmp_path.glob("step-*"):
            path.unlink()
    assert printed[0] == printed[1] and printed[0][1].count("\n") == 10


def test_it_reads_no_tensor_between_saves(job):
    more = """
        from spotcheck_probe.pytorch.prints import TensorPrints
        sample, flats, read = TensorPrints.sample, TensorPrints._flats, set()
        TensorPrints.sample = lambda *arguments: read.add(step) or sample(*arguments)
        TensorPrints._flats = lambda *arguments: read.add(step) or flats(*arguments)"""
    logging = 'optimizer.state_dict()["param_groups"][0]["lr"]; model.state_dict()'
    own = job(more=more, after_step=logging, end="print(sorted(read), file=sys.stderr); sys.exit(0)")
    assert own.start(until=15).said == "[1, 2, 3, 4, 5, 8, 9, 12, 13]\n"


def test_a_compiled_model_is_not_compiled_anew_for_a_save(job):
    more = """
        graphs = []
        step_of = torch.compile(lambda batch: model(batch), backend=lambda graph, _: graphs.append(1) or graph.forward)
        trained = lambda batch: step_of(batch)"""
    own = job(more=more, end="print('graphs', len(graphs)); os.kill(os.getpid(), signal.SIGKILL)")
    assert own.start(until=14).printed.endswith("graphs 1\n")
    assert_passes(own.start(until=15))


def test_records_stay_small_and_hold_no_number_of_the_programs(job):
    own = job(more="pin = 73519264; model.pin = 73519264.5")
    sizes = []
    for until in 150, 300, 450:
        own.start(until=until, node=False)
        sizes.append(sum(path.stat().st_size for path in own.records.rglob("*.json")))
    assert sizes[2] < sizes[1] + 25_000 < 300_000
    for path in own.records.rglob("*.json"):
        assert json.loads(text := path.read_text())["version"] == 1 and "73519264" not in text
        assert not re.search(r'"part":"weights"[^{}]*"sketch":\[[^]]', text)


def one_warning_in(ended):
    assert ended.codes == [KILLED] and ended.said.count("spotcheck: warning: ") == 1, ended.said
    return ended.said


def test_a_folder_that_cannot_be_written_gives_one_warning(job, tmp_path):
    (tmp_path / "records").write_text("")
    assert "cannot write to" in one_warning_in(job().start(until=14))


def test_a_fault_of_its_own_gives_one_warning(job):
    more = "from spotcheck_watch.saves import Saves; Saves.add = None"
    assert "the rest of this run is not watched" in one_warning_in(job(more=more).start(until=14))


@pytest.mark.parametrize("text", ['{"version": 1, "at', "[]", '{"version": 2}', '{"version": 1}'])
def test_a_damaged_record_gives_one_warning_and_stops_nothing(job, text):
    own = job()
    own.start(until=10)
    for path in own.records.rglob("step-8.*"):
        path.write_text(text)
    assert "FAIL" not in one_warning_in(own.start(until=14))
    assert_passes(ended := own.start(until=15))
    assert "the save at step 12" in ended.said


OWN_OPTIMIZERS = {
    "make": "optimizer = torch.optim.Adam(model.parameters(), 0.01, betas=(0.9, 0.99 - RANK / 10))",
    "gather": 'parts["optimizer"] = optimizer.state_dict()',
    "save": "pass",
    "after_save": 'if step % 4 == 0: torch.save(state(), f"step-{step:03}" if RANK == 0 else f"own-{step:03}")',
    "read": 'saved = torch.load(saves[-1] if RANK == 0 else saves[-1].replace("step", "own"))',
}


@pytest.mark.parametrize(
    ("style", "until", "is_torn", "node"),
    [(SHARDED, 6, False, True), (OWN_OPTIMIZERS, 6, True, True), (OWN_OPTIMIZERS, 10, False, False)],
    ids=["shards", "its record is torn", "it differed at another save"],
)
def test_a_rank_whose_own_record_is_lost_is_not_held_to_another_ranks(job, style, until, is_torn, node):
    own = job(**style)
    own.start(until=until, ranks=2)
    for path in own.records.rglob(f"step-{until - 2}.rank-1.*"):
        path.write_text("{") if is_torn else path.unlink()
    ended = own.start(until=until + 1, ranks=2, node=node)
    assert "INCONCLUSIVE" in ended.said and ended.codes == [KILLED] * 2, ended.said


def test_an_idle_optimizer_does_not_pair_a_restart_with_a_save_that_it_is_ahead_of(job):
    pieces = SOUND["two optimizers"]
    own = job(**{**pieces, "after_step": f"if step < 3: {pieces['after_step']}"})
    own.start(until=10)
    for path in own.records.rglob("step-10.*"):
        path.unlink()
    ended = own.start(until=11)
    assert "INCONCLUSIVE" in ended.said and ended.codes == [KILLED], ended.said
