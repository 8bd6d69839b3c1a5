"""FedAvg in JAX, with `vmap` over clients that have the same number of batches. Compiling is timed apart."""

from itertools import groupby

import jax
import jax.numpy as jnp
import numpy as np
from jax_client import local_training, padded
from paper_task import load_clients, mean_seconds, selected, starting_weights

AT_ONCE, ROUNDS = 8, 5  # 1 at once is slower, and 32 no quicker
clients, weights = [(padded(x), padded(y), len(x)) for x, y in load_clients()], starting_weights()


@jax.jit
def added(total, weights, x, y, counts, seed):
    keys = jax.random.split(jax.random.key(seed), len(x))
    trained = jax.vmap(local_training, (None, 0, 0, 0, 0))(weights, x, y, counts, keys)
    return [so_far + jnp.tensordot(counts, part, 1) for so_far, part in zip(total, trained, strict=True)]


def run_round(number):
    cohort = sorted(selected(clients, number), key=lambda client: client[2])
    total = [jnp.zeros_like(part) for part in weights]
    for _, alike in groupby(cohort, lambda client: len(client[0])):
        waiting = list(alike)
        while waiting:
            taken = AT_ONCE if len(waiting) >= AT_ONCE else 1
            chunk, waiting = waiting[:taken], waiting[taken:]
            total = added(total, weights, *map(np.stack, zip(*chunk, strict=True)), 1000 * number + len(waiting))
    weights[:] = jax.block_until_ready([part / sum(client[2] for client in cohort) for part in total])


cold, warm = mean_seconds(run_round, ROUNDS), mean_seconds(run_round, ROUNDS)
print([warm, (cold - warm) * ROUNDS])
assert all(np.isfinite(part).all() for part in weights)
