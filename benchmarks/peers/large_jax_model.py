"""Trains 150 MB of weights with JAX, and prints how many seconds of processor time that took, without compiling."""

import time
from typing import Any

import jax
import numpy
import optax


def loss_of(params: Any, batch: Any) -> Any:
    for layer in params:
        batch = batch @ layer["kernel"] + layer["bias"]
    return (batch**2).mean()


def update(params: Any, opt_state: Any, batch: Any) -> Any:
    changes, opt_state = adamw.update(jax.grad(loss_of)(params, batch), opt_state, params)
    return optax.apply_updates(params, changes), opt_state


def drawn(*shape: int) -> Any:
    return jax.numpy.asarray(generator.standard_normal(shape, "float32") / 32)


generator, adamw = numpy.random.default_rng(0), optax.adamw(1e-5)
params = [{"kernel": drawn(1024, 1024), "bias": drawn(1024)} for _ in range(36)]
opt_state = jax.block_until_ready(adamw.init(params))
train_step = jax.jit(update, donate_argnums=(0, 1))
train_step.lower(params, opt_state, drawn(16, 1024)).compile()
began = time.process_time()
for _ in range(12):
    params, opt_state = train_step(params, opt_state, drawn(16, 1024))
jax.block_until_ready(params)
print(time.process_time() - began)
