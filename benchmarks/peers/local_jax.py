"""JAX, jitted. Compiling is not timed, and the rows and weights are already on its device."""

import jax
from jax_client import local_training, padded
from paper_task import BATCH, report_sizes, starting_weights

train, key = jax.jit(local_training), jax.random.key(0)


def trainer(x, y):
    rows = (padded(x), padded(y)) if len(x) > BATCH else (x, y)
    inputs = jax.device_put((starting_weights(), *rows, len(x), key))
    return lambda: jax.block_until_ready(train(*inputs))


report_sizes(trainer)
