import jax  # noqa: F401
import optax  # noqa: F401
import orbax.checkpoint  # noqa: F401
import pytest
from watched import Job, assert_passes, assert_stopped

TEMPLATE = """
import glob, os, pickle, random, signal, sys, jax, numpy, optax
import orbax.checkpoint as orbax
#seed
params = {"w": numpy.random.normal(size=(4, 3)).astype("float32"), "b": numpy.zeros(3, "float32")}
optimizer = optax.adam(optax.linear_schedule(0.1, 0.0, 100))
fresh = opt_state = optimizer.init(params)
loss_of = lambda params, batch: ((batch @ params["w"] + params["b"] - 1) ** 2).mean()

def train(params, opt_state, batch):
    updates, opt_state = optimizer.update(jax.grad(loss_of)(params, batch), opt_state, params)
    return optax.apply_updates(params, updates), opt_state
#compile

step = 0
if saves := sorted(glob.glob("step-???")):
    step = int(saves[-1][-3:])
    #read
    #load

for step in range(step + 1, 100):
    params, opt_state = train(params, opt_state, numpy.random.default_rng(step).normal(size=(5, 4)).astype("float32"))
    print(step, float(params["w"].sum()).hex())
    if step % 4 == 0:
        #save
    if step == UNTIL:
        os.kill(os.getpid(), signal.SIGKILL)
"""
DEFAULTS = {
    "seed": "numpy.random.seed()",
    "compile": "train = jax.jit(train)",
    "read": 'saved = pickle.load(open(saves[-1], "rb"))',
    "load": "params, opt_state = saved",
    "save": 'with open(f"step-{step:03}", "wb") as file: pickle.dump(jax.device_get((params, opt_state)), file)',
}
ORBAX = {
    "read": "saved = orbax.StandardCheckpointer().restore(os.path.abspath(saves[-1]), (params, opt_state))",
    "save": """
        with orbax.StandardCheckpointer() as saver:
            saver.save(os.path.abspath(f"step-{step:03}"), (params, opt_state))""",
}


@pytest.fixture
def job(tmp_path):
    return lambda **pieces: Job(tmp_path, TEMPLATE, DEFAULTS, **pieces)


@pytest.mark.parametrize("habit", [{}, {"compile": ""}, ORBAX], ids=["jit", "eager", "orbax"])
def test_a_sound_job_passes_when_it_is_killed_after_a_save_and_at_one(job, habit):
    own = job(**habit)
    own.start(until=6)
    assert_passes(own.start(until=12))
    assert_passes(ended := own.start(until=14))
    assert "the save at step 12" in ended.said


@pytest.mark.parametrize("killed_after", [8, 10])
def test_each_lost_part_is_named(job, killed_after):
    job().start(until=killed_after)
    loads = {
        "weights: params": "opt_state = saved[1]",
        "optimizer: opt_state[0]": "params, opt_state = saved[0], (fresh[0], saved[1][1])",
        "schedule: opt_state[1].count": "params, opt_state = saved[0], (saved[1][0], fresh[1])",
    }
    for named, load in loads.items():
        assert_stopped(job(load=load).start(until=20), named, "is not loaded", "pickle.load")


def test_a_save_is_known_by_what_was_read_if_nothing_of_it_is_loaded(job):
    plain = {"compile": "optimizer = optax.sgd(0.1); opt_state = optimizer.init(params); train = jax.jit(train)"}
    job(**plain).start(until=10)
    assert_stopped(job(**plain, load="").start(until=12), "weights: params", "its save at step 8")


def test_an_optimizer_that_is_never_saved_is_named(job):
    own = job(save='pickle.dump(params, open(f"step-{step:03}", "wb", buffering=0))', load="params = saved")
    own.start(until=8)
    assert_stopped(own.start(until=20), "optimizer is never saved", "pickle.dump")


@pytest.mark.parametrize("load", ["params = saved[0]", "opt_state = saved[1]"])
def test_a_restart_is_stopped_before_it_saves_over_a_good_save(job, tmp_path, load):
    job().start(until=6)
    good = (tmp_path / "step-004").read_bytes()
    again = '\ndata = flax.serialization.to_bytes((params, opt_state))\nopen("step-004", "wb")'
    assert_stopped(job(load=f"import flax; {load}{again}").start(until=10), "about to save weights or optimizer state")
    assert (tmp_path / "step-004").read_bytes() == good
    assert_passes(job(load=f"import flax; {DEFAULTS['load']}{again}").start(until=10))


def test_it_changes_no_number(job, tmp_path):
    own = job(seed="numpy.random.seed(0)")
    watched = own.start(until=10).printed
    for path in tmp_path.glob("step-*"):
        path.unlink()
    assert watched == own.start(until=10, is_watched=False).printed and watched.count("\n") == 10
