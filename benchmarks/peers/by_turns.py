"""Trains or saves when it is told to, and prints how many seconds that took: by_turns.py torch|jax LAYERS WIDTH FOLDER

A line of input is a number of steps, or `save`.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

FRAMEWORK, LAYERS, WIDTH, FOLDER = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]

Work = tuple[Callable[[int], None], Callable[[str], None]]


def with_torch() -> Work:
    import torch

    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    batch = torch.randn(16, WIDTH)

    def train(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()

    return train, lambda path: torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)


def with_jax() -> Work:
    import jax
    import optax
    import orbax.checkpoint as orbax

    layers = [
        jax.random.normal(key, (WIDTH, WIDTH)) / WIDTH**0.5 for key in jax.random.split(jax.random.key(0), LAYERS)
    ]
    optimizer, batch = optax.adamw(1e-5), jax.random.normal(jax.random.key(1), (16, WIDTH))
    state = [layers, optimizer.init(layers)]
    saver = orbax.StandardCheckpointer()

    def loss_of(layers: Any, values: Any) -> Any:
        for layer in layers:
            values = values @ layer
        return (values**2).mean()

    def update(layers: Any, moments: Any, batch: Any) -> Any:
        updates, moments = optimizer.update(jax.grad(loss_of)(layers, batch), moments, layers)
        return optax.apply_updates(layers, updates), moments

    step = jax.jit(update, donate_argnums=(0, 1))

    def train(steps: int) -> None:
        for _ in range(steps):
            state[:] = step(*state, batch)
        jax.block_until_ready(state)

    def save(path: str) -> None:
        saver.save(path, state, force=True)
        saver.wait_until_finished()

    return train, save


train, save = with_torch() if FRAMEWORK == "torch" else with_jax()
for line in sys.stdin:
    began = time.perf_counter()
    if line.strip() == "save":
        save(os.path.join(FOLDER, "save"))
    else:
        train(int(line))
    print(time.perf_counter() - began, flush=True)
