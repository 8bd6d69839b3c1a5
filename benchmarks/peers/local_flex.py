"""Google's recipe for on-device training: variables and GradientTape in the file, with Select TF ops (Flex)."""

import tempfile

import keras
import numpy as np
import tensorflow as tf
from paper_task import BATCH, EPOCHS, RATE, WIDTHS, keras_network, report_sizes


class Trainable(tf.Module):
    def __init__(self):
        self.model, self.optimiser = keras_network(keras), keras.optimizers.Adam(RATE)
        self.optimiser.build(self.model.trainable_variables)
        self.state = [variable.value for variable in self.model.variables + self.optimiser.variables]

    @tf.function(input_signature=[tf.TensorSpec([None, WIDTHS[0]]), tf.TensorSpec([None, 1])])
    def train(self, x, y):
        with tf.GradientTape() as tape:
            loss = keras.losses.BinaryCrossentropy()(y, self.model(x, training=True))
        self.optimiser.apply(tape.gradient(loss, self.model.trainable_variables), self.model.trainable_variables)
        return {"loss": loss}


def converted():
    module = Trainable()
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures={"train": module.train.get_concrete_function()})
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
        converter.experimental_enable_resource_variables = True
        return converter.convert()


interpreter = tf.lite.Interpreter(model_content=converted(), num_threads=1)
interpreter.allocate_tensors()
step, random = interpreter.get_signature_runner("train"), np.random.default_rng(0)


def trainer(x, y):
    def train():
        for _ in range(EPOCHS):
            for rows in np.split(random.permutation(len(x)), range(BATCH, len(x), BATCH)):
                loss = step(x=x[rows], y=y[rows])["loss"]
        assert np.isfinite(loss)

    return train


report_sizes(trainer)
