"""Seeded randomness from integer hashing, so that every runtime and processor draws the same bits.

TFLite's own random operators keep state, and take their seed when the graph is converted.
"""

from enum import IntEnum

import numpy as np
import tensorflow as tf

from nightrounds_export.graph.examples import flag, one_hot
from nightrounds_export.graph.network import step


class Stream(IntEnum):
    SHUFFLE = 1
    DROPOUT = 2
    SAMPLE = 3


def _scrambled(word: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's 32-bit finaliser. It maps distinct words to distinct words."""
    for bits, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        word = tf.bitwise.bitwise_xor(word, tf.bitwise.right_shift(word, bits)) * factor
    return tf.bitwise.bitwise_xor(word, tf.bitwise.right_shift(word, 16))


def words(seed: tf.Tensor, stream: Stream, counters: tf.Tensor) -> tf.Tensor:
    key = _scrambled(tf.cast(seed, tf.uint32) * 4 + int(stream))
    return _scrambled(tf.bitwise.bitwise_xor(tf.cast(counters, tf.uint32) * 0x9E3779B1, key))


def orders(seed: tf.Tensor, stream: Stream, chosen: tf.Tensor, times: tf.Tensor) -> tf.Tensor:
    """[times, rows]: random orders of the rows, the chosen ones first. Other rows do not affect their order."""
    place = tf.cast(tf.cumsum(chosen), tf.int32)
    drawn = words(seed, stream, place * times + tf.expand_dims(tf.range(times), 1))
    keys = (tf.cast(tf.bitwise.right_shift(drawn, 2), tf.int32) + 1) * tf.cast(chosen, tf.int32)
    return tf.math.top_k(keys, tf.shape(chosen)[0]).indices


def undersampled(seed: tf.Tensor, chosen: tf.Tensor, label: tf.Tensor, classes: int) -> tf.Tensor:
    """Keeps as many random rows of each class as the rarest class that is present has."""
    order = tf.reshape(orders(seed, Stream.SAMPLE, chosen, 1), [-1])
    members = tf.gather(one_hot(label, classes) * tf.expand_dims(chosen, 1), order)
    sizes = tf.reduce_sum(members, 0)
    quota = tf.reduce_min(sizes + flag(sizes < 1) * 1e9, keepdims=True)
    kept = tf.reduce_sum(members * flag(tf.cumsum(members) <= quota), 1)
    return tf.scatter_nd(tf.expand_dims(order, 1), kept, tf.shape(chosen))


def noise(seed: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """[count, 4] random bytes, as floats."""
    return tf.cast(tf.bitcast(words(seed, Stream.DROPOUT, tf.range(count)), tf.uint8), tf.float32)


def dropout_mask(row_noise: tf.Tensor, layer: int, units: int, share: tf.Tensor) -> tf.Tensor:
    """0 for a dropped unit, and `1 / (1 - share)` for the others.

    Each unit's draw is the fraction of its own weighted sum of the row's four bytes, which is far cheaper than a hash
    for each. The weights are multiples of 2**-14, so the sums are exact in any order.
    """
    strides = np.random.RandomState(layer).randint(2**14, size=(4, units)) / 2**14
    sums = tf.matmul(row_noise, tf.constant(strides, tf.float32))
    return step(sums - tf.floor(sums) - share) * (1 / 6 / (1 - share))
