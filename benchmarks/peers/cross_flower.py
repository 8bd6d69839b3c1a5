"""Flower's FedAvg over Keras clients, in one process. They share one compiled model, which is warm before timing."""

import os

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"  # read when Flower is imported

import keras
import numpy as np
from flwr.app import ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp.strategy import FedAvg
from paper_task import BATCH, EPOCHS, RATE, keras_network, load_clients, mean_seconds, selected

clients, model, strategy = load_clients(), keras_network(keras), FedAvg()
model.compile(keras.optimizers.Adam(RATE), "binary_crossentropy")
model.optimizer.build(model.trainable_variables)
fresh_adam = [variable.numpy() for variable in model.optimizer.variables]


def reply(node, arrays, x, y):
    model.set_weights(arrays.to_numpy_ndarrays())
    model.optimizer.set_weights(fresh_adam)
    model.fit(x, y, BATCH, EPOCHS, verbose=0)
    content = {"arrays": ArrayRecord(model.get_weights()), "metrics": MetricRecord({"num-examples": len(x)})}
    return Message(content=RecordDict(content), metadata=Metadata(1, "", node, 1, "", "", 0.0, 1e9, "train"))


def run_round(number, most=None):
    arrays = ArrayRecord(model.get_weights())
    replies = [reply(2 + node, arrays, *rows) for node, rows in enumerate(selected(clients, number)[:most])]
    model.set_weights(strategy.aggregate_train(number + 1, replies)[0].to_numpy_ndarrays())


run_round(99, most=10)
print(mean_seconds(run_round, 2))
assert all(np.isfinite(part).all() for part in model.get_weights())
