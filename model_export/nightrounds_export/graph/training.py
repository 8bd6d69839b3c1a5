"""Local training: every epoch in one loop, with gradients from automatic differentiation.

Adam follows Kingma and Ba (2015) with Keras's constants, and the proximal term follows Li et al. (2020), FedProx.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import tensorflow as tf

from nightrounds.vectors import UPDATE_SHARE, WEIGHT_SHARE
from nightrounds_export.graph import chance
from nightrounds_export.graph.examples import flag, one_hot
from nightrounds_export.graph.network import Model, forward, layers_of
from nightrounds_export.graph.summaries import device_weight
from nightrounds_export.structure import Structure

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7

Tensors = list[tf.Tensor]


@dataclass(frozen=True)
class Schedule:
    """Which rows each step sees. A short last batch is filled with repeats, whose share of the loss is 0."""

    chosen: tf.Tensor
    steps: tf.Tensor
    rows: tf.Tensor
    """[steps, 1, batch]"""
    shares: tf.Tensor
    """[steps in an epoch, 1, batch, 1]"""

    @classmethod
    def draw(cls, structure: Structure, given: SimpleNamespace, epochs: tf.Tensor) -> "Schedule":
        chosen, batch, times = given.training, structure.batch, tf.cast(epochs, tf.int32)[0]
        if structure.undersample:
            chosen = chance.undersampled(given.seed, chosen, given.label, structure.classes)
        count = tf.cast(tf.reduce_sum(chosen), tf.int32)
        last = tf.maximum(count - 1, 0)  # with no rows there are no steps, but a tensor must not be empty
        slots = tf.range((last // batch + 1) * batch)
        orders = chance.orders(given.seed, chance.Stream.SHUFFLE, chosen, times)
        rows = tf.reshape(tf.gather(orders, tf.minimum(slots, last), axis=1), [-1, 1, batch])
        real = tf.reshape(flag(slots <= last), [-1, batch])
        shares = tf.reshape(real / tf.reduce_sum(real, 1, keepdims=True), [-1, 1, batch, 1])
        return cls(chosen, (count + batch - 1) // batch * times, rows, shares)


def train(structure: Structure, given: SimpleNamespace) -> dict[str, tf.Tensor]:
    model, schedule = Model.read(structure, given.model), Schedule.draw(structure, given, given.epochs)
    start = layers_of(structure, model.weights)
    gradients_of = _gradients(structure, given, model, schedule, dropout=structure.dropout)

    def gradients(step: tf.Tensor, values: Tensors) -> Tensors:
        found = gradients_of(step, values, values)
        if structure.proximal:
            for index, first in enumerate(start):
                found[index] += given.proximal * (values[index] - first)
        return found

    values, rates = start, [given.rate] * len(start)
    if structure.embedding:
        values, rates = [*values, tf.expand_dims(given.embeddings, 0)], [*rates, given.embedding_rate]
    values = _descend(structure, schedule.steps, values, rates, gradients)

    weights = tf.concat([tf.reshape(layer, [-1]) for layer in values[: len(start)]], 0)
    update, weight = weights - model.weights, device_weight(schedule.chosen, given.cap)
    length = tf.maximum(tf.sqrt(tf.reduce_sum(update * update, keepdims=True)), given.clip)
    vector = tf.concat([update * (weight * UPDATE_SHARE / length), weight * WEIGHT_SHARE], 0)
    embeddings = {"embeddings": tf.squeeze(values[-1], 0)} if structure.embedding else {}
    return {"weights": weights, "vector": vector, **embeddings}


def refit(structure: Structure, given: SimpleNamespace) -> dict[str, tf.Tensor]:
    """Fits the embeddings to frozen weights, without dropout."""
    model, schedule = Model.read(structure, given.model), Schedule.draw(structure, given, given.refit_epochs)
    layers = layers_of(structure, model.weights)
    gradients_of = _gradients(structure, given, model, schedule, dropout=False)
    (table,) = _descend(
        structure,
        schedule.steps,
        [tf.expand_dims(given.embeddings, 0)],
        [given.embedding_rate],
        lambda step, values: gradients_of(step, layers + values, values),
    )
    return {"embeddings": tf.squeeze(table, 0)}


def _gradients(
    structure: Structure, given: SimpleNamespace, model: Model, schedule: Schedule, *, dropout: bool
) -> Callable[[tf.Tensor, Tensors, Tensors], Tensors]:
    """A function from a step, and the layers followed by any embeddings, to the gradients of those `wanted`."""
    x, hidden = model.standardised(given.x, given.limit), structure.widths[1:-1]
    binary, batches = structure.classes == 2, tf.shape(schedule.shares)[0]
    targets = tf.expand_dims(tf.cast(given.label, tf.float32), 1) if binary else one_hot(given.label, structure.classes)
    noise = tf.reshape(chance.noise(given.seed, tf.size(schedule.rows)), [-1, 1, structure.batch, 4])
    people = tf.range(tf.shape(given.embeddings)[0]) if structure.embedding else None

    def gradients(step: tf.Tensor, values: Tensors, wanted: Tensors) -> Tensors:
        rows, masks = tf.gather(schedule.rows, step), []
        if dropout:
            drawn = tf.gather(noise, step)
            masks = [chance.dropout_mask(drawn, layer, units, given.dropout) for layer, units in enumerate(hidden)]
        with tf.GradientTape() as tape:
            tape.watch(wanted)
            inputs, layers = tf.gather(x, rows), values
            if structure.embedding:
                # A product, as a gather's gradient has a shape that is known too late for XNNPACK.
                owners = flag(tf.equal(tf.expand_dims(tf.gather(given.person, rows), 2), people))
                inputs, layers = tf.concat([inputs, tf.matmul(owners, values[-1])], 2), values[:-1]
            logits = forward(structure, layers, inputs, masks)
        # Cross-entropy's gradient at the logits, which stays finite however saturated they are.
        errors = (tf.sigmoid(logits) if binary else tf.nn.softmax(logits)) - tf.gather(targets, rows)
        return tape.gradient(logits, wanted, output_gradients=errors * tf.gather(schedule.shares, step % batches))

    return gradients


def _descend(
    structure: Structure,
    steps: tf.Tensor,
    start: Tensors,
    rates: Sequence[tf.Tensor],
    gradients: Callable[[tf.Tensor, Tensors], Tensors],
) -> Tensors:
    def advance(step: tf.Tensor, values: Tensors, means: Tensors, squares: Tensors) -> tuple[tf.Tensor, ...]:
        moves, sizes = gradients(step, values), rates
        if structure.adam:
            taken = tf.cast(step + 1, tf.float32)
            sizes = [rate * (tf.sqrt(1 - BETA_2**taken) / (1 - BETA_1**taken)) for rate in rates]
            means = [BETA_1 * mean + (1 - BETA_1) * move for mean, move in zip(means, moves, strict=True)]
            squares = [BETA_2 * old + (1 - BETA_2) * move * move for old, move in zip(squares, moves, strict=True)]
            moves = [mean / (tf.sqrt(square) + EPSILON) for mean, square in zip(means, squares, strict=True)]
        values = [value - size * move for value, size, move in zip(values, sizes, moves, strict=True)]
        return step + 1, values, means, squares

    zeros = [tf.nn.relu(-tf.abs(value)) for value in start] if structure.adam else []  # constants would fill the file
    return tf.while_loop(lambda step, *_: step < steps, advance, (0, start, zeros, zeros))[1]
