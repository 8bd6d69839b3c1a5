"""One client's local training in JAX: every epoch in one `scan`, with a fresh Adam."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from paper_task import BATCH, DROPOUT, EPOCHS, RATE, WIDTHS

ADAM = optax.adam(RATE, eps=1e-7)


def padded(rows):
    """Filled with zeros to a whole number of batches."""
    return np.pad(rows, ((0, -len(rows) % BATCH), (0, 0)))


def loss(weights, x, y, real, key):
    kept = jnp.split(jax.random.bernoulli(key, 1 - DROPOUT, (len(x), sum(WIDTHS[1:-1]))), np.cumsum(WIDTHS[1:-2]), 1)
    for kernel, bias, mask in zip(weights[:-2:2], weights[1:-2:2], kept, strict=True):
        x = jax.nn.relu(x @ kernel + bias) * mask / (1 - DROPOUT)
    return (optax.sigmoid_binary_cross_entropy(x @ weights[-2] + weights[-1], y)[:, 0] * real).sum() / real.sum()


def local_training(weights, x, y, count, key):
    shuffle, dropout = jax.random.split(key)
    draws = jnp.where(jnp.arange(len(x)) < count, jax.random.uniform(shuffle, (EPOCHS, len(x))), 2)
    batches = jnp.argsort(draws).reshape(-1, min(BATCH, len(x)))

    def step(state, inputs):
        (weights, moments), (rows, key) = state, inputs
        moves, moments = ADAM.update(jax.grad(loss)(weights, x[rows], y[rows], rows < count, key), moments)
        return (optax.apply_updates(weights, moves), moments), None

    return jax.lax.scan(step, (weights, ADAM.init(weights)), (batches, jax.random.split(dropout, len(batches))))[0][0]
