"""The libraries are imported here and the probe is installed after a fork, as in a warm start."""

import copy
import functools
import os
import pickle
import signal
import subprocess
import sys
import types
from unittest import mock

import flax.linen as linen
import jax
import jax.numpy as jnp
import keras
import numpy
import optax
import orbax.checkpoint as ocp
import pytest
import spotcheck_probe
from flax import nnx
from flax.training import train_state
from jax import jit
from probed import differing, events_of, named, updates_of
from spotcheck_probe import journal

SEAM = "weights", "optimizer", "schedule"
ADAM = optax.adam(0.1)


def batch(step, rows=6):
    return numpy.random.default_rng(step).normal(size=(rows, 4)).astype("float32")


def initial(width=3):
    return {"kernel": batch(99, width).T.copy(), "bias": numpy.zeros(width, "float32")}


def loss_of(params, x):
    return ((x @ params["kernel"] + params["bias"] - 1) ** 2).mean()


def step(params, opt_state, x):
    changes, opt_state = ADAM.update(jax.grad(loss_of)(params, x), opt_state)
    return optax.apply_updates(params, changes), opt_state


def fresh(width=3):
    params = initial(width)
    moments = jax.tree.map(numpy.zeros_like, params)
    return params, (optax.ScaleByAdamState(numpy.int32(0), moments, copy.deepcopy(moments)), optax.EmptyState())


def train(compiled, state, steps, after=lambda index, state: None):
    for index in steps:
        state = compiled(*state, batch(index))
        after(index, state)
    return state


def roles(event, *parts):
    """Of what is in the step's arguments, and not of the tests' own counters and generators."""
    values = named(event, *(parts or SEAM))
    return {name: value.get("role", value["part"]) for name, value in values.items()}


OF_ADAM = {"params": "trained", **{f"opt_state[0].{slot}": "optimizer" for slot in ("count", "mu", "nu")}}


@pytest.mark.parametrize(
    "compile",
    [
        lambda: jit(step),
        lambda: functools.partial(jax.jit, donate_argnums=(0, 1))(step),
        lambda: jax.jit(donate_argnames="opt_state")(lambda params, opt_state, x: jax.jit(step)(params, opt_state, x)),
        lambda: step,
    ],
    ids=["imported", "donating", "nested", "eager"],
)
def test_each_call_of_a_step_is_one_update_from_the_first_on(compile):
    updates = updates_of(lambda: train(compile(), fresh(), range(3)))
    assert [update["step"] for update in updates] == [1, 2, 3]
    assert roles(updates[0]) == roles(updates[2]) == OF_ADAM
    assert len({update["batches"][0] for update in updates}) == 3
    assert [named(update)["opt_state[0].count"]["size"] for update in updates] == [0, 1, 2]


def test_a_sound_restart_from_numpy_arrays_has_the_same_fingerprints_and_each_loss_shows_in_its_own(tmp_path):
    def save(index, state):
        if index == 1:
            with open(tmp_path / "save", "wb") as file:
                pickle.dump(jax.device_get(state), file)

    def restarts():
        params, opt_state = pickle.loads((tmp_path / "save").read_bytes())
        off = {**params, "kernel": params["kernel"].copy()}
        off["kernel"][0, 1] += 1
        doubles = jax.tree.map(lambda each: each.astype("float64"), params)
        narrow = jax.tree.map(lambda each: each.astype(jnp.bfloat16) if each.ndim else each, opt_state)
        for state in (doubles, opt_state), (off, opt_state), (params, narrow):
            if not (child := os.fork()):
                train(jit(step), state, [2])
                os._exit(0)
            os.waitpid(child, 0)

    _, before, seam = updates_of(lambda: train(jit(step), fresh(20_000), range(3), save))
    assert "whole" not in named(before)["params"] and "whole" in named(seam)["params"]
    sound, off, narrow = (differing(named(seam, *SEAM), named(each)) for each in updates_of(restarts))
    assert (sound, off) == (set(), {"params whole"})
    assert "opt_state[0].mu layout" in narrow and "params layout" not in narrow


def test_functions_that_do_not_train_make_no_update_and_one_that_is_given_the_model_evaluates():
    def program():
        def attack(x, params):
            return x + 0.1 * jax.grad(loss_of, 1)(params, x)

        def after(index, state):
            jit(lambda x: x * 2)(batch(0))
            if index == 1:
                jit(loss_of)(state[0], batch(0))
                jit(attack)(batch(0), state[0])
                jit(jax.grad(loss_of))(state[0], batch(0))

        train(jit(step), (initial(), jit(ADAM.init)(initial())), range(4), after)

    updates = updates_of(program)
    assert [(each.get("hasEvaluated"), len(each["batches"])) for each in updates] == [
        (None, 1),
        (None, 1),
        (True, 1),
        (None, 1),
    ]


def test_a_static_flag_decides_whether_a_call_trains():
    def program():
        @functools.partial(jit, static_argnames="trains")
        def either(trains, params, opt_state, x):
            return step(params, opt_state, x) if trains else (params, opt_state)

        state = fresh()
        for index in range(12):
            state = either(index >= 10, *state, x=batch(index))

    assert [roles(each)["params"] for each in updates_of(program)] == ["trained"] * 2


def test_a_step_written_by_hand_has_each_input_told_apart():
    def program():
        @jit
        def by_hand(weights, velocity, ema, target, teacher, total, rate, key, count, x):
            def noisy(own):
                noise = jax.random.uniform(jax.random.fold_in(key, count), x.shape)
                return loss_of(own, x + noise) * loss_of(target, x) * loss_of(teacher, x)

            loss, gradients = jax.value_and_grad(noisy)(weights)
            velocity = jax.tree.map(lambda v, g, w: 0.9 * v + g + 0.01 * w, velocity, gradients, weights)
            weights = jax.tree.map(lambda w, v: w - rate * v, weights, velocity)
            ema, target = (optax.incremental_update(weights, each, 0.1) for each in (ema, target))
            return weights, velocity, ema, target, total + loss

        state = (*(initial() for _ in range(4)), numpy.float32(0))
        for index in range(2):
            state = by_hand(*state[:4], initial(), state[4], 0.001, numpy.uint32([0, 7]), index, batch(0))

    first, second = updates_of(program)
    assert roles(second) == {
        "weights": "trained",
        "velocity": "optimizer",
        **dict.fromkeys(["ema", "target", "teacher"], "weights"),
        "rate": "rate",
    }
    assert "total" not in named(second) and named(second)["count"]["size"] == 1
    assert named(first)["key"]["digest"] != named(second)["key"]["digest"] and first["batches"] == second["batches"]


def test_keys_and_averages_in_the_programs_variables_are_followed_and_other_copies_are_not():
    def program():
        compiled = jit(lambda params, opt_state, key, x: step(params, opt_state, x + jax.random.uniform(key)))
        (params, opt_state), key = fresh(), jax.random.key(0)
        ema_params = previous = stale = params  # noqa: F841
        for index in range(4):
            key, used = jax.random.split(key)
            previous, (params, opt_state) = params, compiled(params, opt_state, used, batch(index))  # noqa: F841
            ema_params = jax.tree.map(lambda e, p: 0.9 * e + 0.1 * numpy.asarray(p), ema_params, params)

    first, *_, last = updates_of(program)
    assert named(first, "other").keys() >= {"ema_params", "stale"} and named(first, "weights").keys() == {"params"}
    assert named(last, "weights").keys() == {"params", "ema_params"}
    keys = named(last, "random")
    assert keys["<lambda>(key)"]["digest"] == keys["used"]["digest"] != keys["key"]["digest"]


@pytest.mark.parametrize("compile_update", [lambda update: update, lambda update: jit(update)], ids=["eager", "jitted"])
def test_gradients_taken_apart_from_the_update_give_it_their_batches(compile_update):
    def apply(params, opt_state, gradients):
        changes, opt_state = ADAM.update(gradients, opt_state)
        return optax.apply_updates(params, changes), opt_state

    def program():
        gradient, update, (params, opt_state) = jit(jax.grad(loss_of)), compile_update(apply), fresh()
        for index in range(2):
            pair = [gradient(params, batch(2 * index + half)) for half in range(2)]
            params, opt_state = update(params, opt_state, jax.tree.map(lambda a, b: a + b, *pair))

    first, second = updates_of(program)
    assert roles(second) == OF_ADAM and named(second)["gradients"]["role"] == "gradients"
    assert len({*first["batches"], *second["batches"]}) == 4 and named(first)["opt_state[0].mu"]["size"] == 0


class Normed(linen.Module):
    @linen.compact
    def __call__(self, x):
        return linen.BatchNorm(use_running_average=False)(linen.Dense(3)(x))


class State(train_state.TrainState):
    batch_stats: dict


def test_a_train_state_under_pmap_is_named_by_its_fields_and_marked_as_one_replica():
    def train_step(state, x):
        def loss(params):
            out, changed = Normed().apply({"params": params, "batch_stats": state.batch_stats}, x, mutable=True)
            return (out**3).mean(), changed["batch_stats"]

        gradients, batch_stats = jax.grad(loss, has_aux=True)(state.params)
        return state.apply_gradients(grads=gradients, batch_stats=batch_stats)

    def program(is_mapped):
        variables = jax.tree.map(lambda each: batch(1).ravel()[: each.size].reshape(each.shape), shapes())
        state = State.create(apply_fn=None, tx=optax.sgd(0.1, 0.9), **variables)
        spread = (lambda each: numpy.stack([each, each])) if is_mapped else (lambda each: each)
        compiled, state = (jax.pmap if is_mapped else jit)(train_step), jax.tree.map(spread, state)
        for index in range(2):
            state = compiled(state, spread(batch(index)))

    def shapes():
        return jax.eval_shape(lambda: Normed().init(jax.random.key(0), batch(0)))

    mapped, alone = (updates_of(functools.partial(program, each)) for each in (True, False))
    assert roles(mapped[1]) == {
        "state.params": "trained",
        "state.batch_stats": "buffers",
        "state.opt_state[0].trace": "optimizer",
    }
    assert named(mapped[1])["state.step"]["size"] == 1
    assert named(mapped[0])["state.params"] == named(alone[0])["state.params"]


def test_an_nnx_model_is_named_by_its_attributes():
    class Model(nnx.Module):
        def __init__(self, rngs):
            self.linear = nnx.Linear(4, 3, kernel_init=nnx.initializers.ones, rngs=rngs)
            self.norm, self.drop = nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)

    def program():
        @nnx.jit
        def train_step(model, optimizer, metrics, x):
            loss, gradients = nnx.value_and_grad(lambda own: own.drop(own.norm(own.linear(x))).sum())(model)
            optimizer.update(model, gradients)
            metrics.update(values=loss)

        model, metrics = Model(nnx.Rngs(0)), nnx.metrics.Average()
        optimizer = nnx.Optimizer(model, optax.sgd(0.1, 0.9), wrt=nnx.Param)
        for index in range(2):
            train_step(model, optimizer, metrics, batch(index))

    first, second = updates_of(program)
    assert roles(second) == {"model": "trained", "model.norm": "buffers", "optimizer.opt_state[0].trace": "optimizer"}
    assert named(first)["model.drop.rngs.key"]["digest"] != named(second)["model.drop.rngs.key"]["digest"]
    assert not [name for name in named(second) if name.startswith("metrics")]


def test_keras_state_is_named_by_its_variables():
    def program():
        layers = [keras.layers.Dense(3, kernel_initializer="ones"), keras.layers.BatchNormalization()]
        model = keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dropout(0.5)])
        model.compile(keras.optimizers.Adam(), "mse")
        model.fit(batch(0), batch(1)[:, :3], batch_size=3, verbose=0)

    first, second = updates_of(program)
    assert roles(second) == {
        "model.trainable_variables": "trained",
        **{f"model.moving_{each}": "buffers" for each in ("mean", "variance")},
        **{f"model.optimizer.{each}": "optimizer" for each in ("iteration", "momentum", "velocity")},
        "model.optimizer.learning_rate": "rate",
    }
    assert "model.seed_generator_state" in named(second, "random") and first["batches"] != second["batches"]


@pytest.mark.parametrize("in_main_memory", [{"cpu"}, set()], ids=["read in place", "sampled on the device"])
def test_a_sharded_array_has_the_fingerprint_of_its_values(in_main_memory):
    def program():
        from spotcheck_probe.jax import leaves, prints

        prints.IN_MAIN_MEMORY = in_main_memory
        mesh, values = jax.sharding.Mesh(jax.devices(), "x"), batch(0, 10_000).astype(jnp.bfloat16)
        shardings = [jax.NamedSharding(mesh, jax.P(*axes)) for axes in [(), ("x",), (None, "x")]]
        placed = [values, jnp.asarray(values), *(jax.device_put(values, each) for each in shardings), values * 2]
        held = [prints.Held(leaves.leaf_of(("w",), each), each) for each in placed]
        with jax.set_mesh(mesh):
            *same, other = [prints.of_arrays("weights", "w", [each], True, True) for each in held]
        assert same == same[:1] * 5 and differing({"w": same[0]}, {"w": other}) == {"w digest", "w whole"}
        if not in_main_memory:
            # JAX keeps the copy that it makes of a whole array for the host.
            split = jax.device_put(values, shardings[2])
            assert prints.digest_of([held[0]._replace(value=split)]) == same[0]["digest"] and split._npy_value is None

    events_of(program)


def test_the_probe_changes_no_number_traces_nothing_twice_and_leaves_donation_alone(tmp_path):
    def program(name):
        traces = []

        @functools.partial(jax.jit, donate_argnums=0)
        def donating(params, opt_state, x):
            traces.append(numpy.random.normal())
            return step(params, opt_state, x + traces[-1])

        numpy.random.seed(0)
        sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x"))
        params, opt_state = fresh(4)
        params = jax.tree.map(lambda each: jax.device_put(each, sharding) * 1, params)
        with jax.transfer_guard_device_to_host("disallow"):
            last, _ = train(donating, (params, opt_state), range(3))
        (tmp_path / name).write_text(repr([last["kernel"].tolist(), traces, params["kernel"].is_deleted()]))

    with mock.patch.object(spotcheck_probe, "install"):
        assert events_of(lambda: program("alone")) == []
    assert len(updates_of(lambda: program("probed"))) == 3
    assert (tmp_path / "probed").read_text() == (tmp_path / "alone").read_text()


def test_a_jitted_function_keeps_what_jax_gives_it():
    def program():
        class Trainer:
            @functools.partial(jit, static_argnums=0)
            def step(self, params, opt_state, x):
                return step(params, opt_state, x)

        compiled, given = jit(loss_of), (initial(), batch(0))
        assert isinstance(compiled, jax.stages.Wrapped) and compiled.__wrapped__ is loss_of
        assert compiled.__name__ == "loss_of" and compiled.eval_shape(*given).shape == ()
        assert compiled.lower(*given).compile()(*given) == compiled.trace(*given).lower().compile()(*given)
        compiled.clear_cache()
        # A copy is made as cloudpickle makes one, and must load where there is no probe.
        copied = copy.deepcopy(compiled)
        assert type(copied) is type(jax.nn.softplus) and copied(*given) == compiled(*given)
        assert ADAM.update is ADAM.update
        with pytest.raises(TypeError, match="abstract array"):
            compiled(initial(), "text")
        train(Trainer().step, fresh(), range(2))

    assert [roles(each)["params"] for each in updates_of(program)] == ["trained"] * 2


def test_a_step_that_a_library_jitted_before_the_probe_came_is_followed():
    library = types.ModuleType("library")
    library.step = jit(step)
    with mock.patch.dict(sys.modules, library=library):
        assert len(updates_of(lambda: train(library.step, fresh(), range(2)))) == 2


def test_a_cold_start_attaches_without_starting_the_backend(tmp_path):
    # Optax is still half loaded when it has imported JAX.
    code = "import optax, jax; print(jax._src.xla_bridge.backends_are_initialized(), type(jax.jit(abs)))"
    site = os.path.dirname(os.path.dirname(spotcheck_probe.__file__))
    env = {**os.environ, "PYTHONPATH": site, "SPOTCHECK_PROBE_FILE": str(tmp_path / "probe")}
    printed = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True).stdout
    assert printed.startswith("False <class 'spotcheck_probe.")
    assert (tmp_path / "probe").read_text() == '{"type": "probe", "rank": 0}\n'


def test_a_save_by_orbax_has_the_next_update_followed_however_late(tmp_path):
    def program():
        journal.MOST_FOLLOWED = 1
        saver = ocp.StandardCheckpointer()

        def after(index, state):
            if index == 1:
                saver.save(tmp_path / "save", state[0])

        train(jit(step), fresh(), range(3), after)
        saver.close()

    _, counted, followed = updates_of(program)
    assert counted["values"] == counted["batches"] == [] and "whole" in named(followed)["opt_state[0].mu"]


def test_listeners_hear_of_an_update_before_the_step_is_given_its_arrays():
    def program():
        heard, state = [], jax.tree.map(jnp.array, fresh())
        spotcheck_probe.before_update.append(lambda update: heard.append((update, state[0]["bias"].tolist())))
        jit(step, donate_argnums=0)(*state, batch(0))
        assert heard == [(1, [0, 0, 0])]

    assert len(updates_of(program)) == 1


def test_it_gives_up_on_a_program_that_calls_its_step_only_to_compile_it():
    def program():
        compiled = jit(step)
        compiled(*fresh(), batch(9))
        train(compiled, fresh(), range(2))

    assert "only to compile it" in events_of(program, may_fail=True)[-1]["failure"]


def test_the_program_goes_on_when_the_probe_fails():
    def program():
        from spotcheck_probe.jax import prints

        with mock.patch.object(prints, "of_arrays", side_effect=ValueError("broken")):
            assert train(jit(step), fresh(), range(2))[1][0].count == 2

    assert events_of(program, may_fail=True)[1:] == [{"type": "probe", "failure": "ValueError: broken", "rank": 0}]


@pytest.mark.parametrize("interrupted", ["prints.samples_of", "calls.is_traced"])
def test_what_a_signal_handler_raises_inside_the_probe_reaches_the_program(interrupted):
    def stop(number, frame):
        raise InterruptedError

    def program():
        signal.signal(signal.SIGTERM, stop)
        with (
            mock.patch(f"spotcheck_probe.jax.{interrupted}", lambda *_: signal.raise_signal(signal.SIGTERM)),
            pytest.raises(InterruptedError),
        ):
            train(jit(step), fresh(), [0])
        train(jit(step), fresh(), [0])

    assert len(updates_of(program)) == 1
