"""The network, defined once for training, evaluation and prediction.

Activations are [1, rows, units]. At rank 3 a product stays a BATCH_MATMUL, which XNNPACK runs; at rank 2 it becomes
a FULLY_CONNECTED, which is slow when its weights are not constants.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from types import SimpleNamespace

import tensorflow as tf

from nightrounds_export.structure import Structure

LEAK = 0.01
SMALLEST_SCALE = 1e-20


@dataclass(frozen=True)
class Model:
    """The parts of the `model` tensor, as `nightrounds.bundle.Model` lays them out."""

    weights: tf.Tensor
    mean: tf.Tensor
    scale: tf.Tensor
    slope: tf.Tensor
    shift: tf.Tensor
    threshold: tf.Tensor

    @classmethod
    def read(cls, structure: Structure, tensor: tf.Tensor) -> "Model":
        return cls(*tf.split(tensor, model_sizes(structure)))

    def standardised(self, x: tf.Tensor, limit: tf.Tensor) -> tf.Tensor:
        """Held to ±limit, so that one wild cell cannot wreck a step."""
        return tf.maximum(tf.minimum((x - self.mean) / tf.maximum(self.scale, SMALLEST_SCALE), limit), -limit)


def layer_shapes(structure: Structure) -> list[tuple[int, ...]]:
    return [shape for inputs, units in pairwise(structure.widths) for shape in ((1, inputs, units), (units,))]


def model_sizes(structure: Structure) -> list[int]:
    return [sum(map(prod, layer_shapes(structure))), structure.features, structure.features, 1, 1, 1]


def layers_of(structure: Structure, weights: tf.Tensor) -> list[tf.Tensor]:
    """Each layer's kernel, and then its bias."""
    shapes = layer_shapes(structure)
    parts = tf.split(weights, [prod(shape) for shape in shapes])
    return [tf.reshape(part, shape) for part, shape in zip(parts, shapes, strict=True)]


def step(values: tf.Tensor) -> tf.Tensor:
    """6 where a value is positive, and 0 elsewhere. A comparison and a cast would leave XNNPACK."""
    return tf.nn.relu6(values * 1e30)


@tf.custom_gradient
def _scaled(values: tf.Tensor, constants: tf.Tensor) -> tf.Tensor:
    """A product. TensorFlow's own gradient of one would work out shapes at every step, as the batch's size is open."""
    return values * constants, lambda upstream: (upstream * constants, None)


def forward(
    structure: Structure,
    layers: Sequence[tf.Tensor],
    x: tf.Tensor,
    draws: Sequence[tf.Tensor] = (),
    boost: tf.Tensor = 1.0,
) -> tf.Tensor:
    """The logits. With dropout, a hidden unit is multiplied by `boost` if its draw is positive, and otherwise by 0."""
    gain = boost / 6
    for number in range(len(structure.widths) - 2):
        z = tf.nn.bias_add(tf.matmul(x, layers[2 * number]), layers[2 * number + 1])
        # The activation is a product with its own slope, since ReLU's gradient has no builtin operator.
        if structure.leaky:
            slope = step(z) * ((1 - LEAK) / 6) + LEAK
            slope = slope * (step(draws[number]) * gain) if draws else slope
        else:
            slope = step(tf.minimum(z, draws[number]) if draws else z) * gain
        x = _scaled(z, tf.stop_gradient(slope))
    return tf.nn.bias_add(tf.matmul(x, layers[-2]), layers[-1])


def logits(structure: Structure, model: Model, given: SimpleNamespace) -> tf.Tensor:
    """[rows, outputs], uncalibrated and without dropout."""
    x = model.standardised(given.x, given.limit)
    if structure.embedding:
        x = tf.concat([x, tf.gather(given.embeddings, given.person)], 1)
    found = forward(structure, layers_of(structure, model.weights), tf.expand_dims(x, 0))
    return tf.reshape(found, [-1, structure.widths[-1]])


def predict(structure: Structure, given: SimpleNamespace) -> dict[str, tf.Tensor]:
    model = Model.read(structure, given.model)
    found = logits(structure, model, given)
    if structure.classes > 2:
        return {"probabilities": tf.nn.softmax(found)}
    calibrated = found * model.slope + model.shift
    return {"probabilities": tf.sigmoid(tf.concat([-calibrated, calibrated], 1))}
