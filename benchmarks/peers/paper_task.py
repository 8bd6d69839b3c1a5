"""What the training peers share: the dropout paper's network and schedule, its rows, and the way they are timed.

Peers run as scripts in environments of their own, so this needs NumPy only.
"""

import json
import sys
import time
from itertools import pairwise

import numpy as np

WIDTHS, DROPOUT, RATE, EPOCHS, BATCH = (12, 128, 64, 32, 1), 0.2, 0.001, 5, 32
SHARE = 0.4


def some_rows(count):
    x = np.random.default_rng(count).poisson(0.8, (count, WIDTHS[0])).astype(np.float32)
    return x, (x[:, -3:].sum(1, keepdims=True) > 2).astype(np.float32)


def starting_weights():
    random, weights = np.random.default_rng(0), []
    for shape in pairwise(WIDTHS):
        weights += [random.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)), np.zeros(shape[1])]
    return [part.astype(np.float32) for part in weights]


def keras_network(keras):
    layers = [keras.Input(WIDTHS[:1])]
    for units in WIDTHS[1:-1]:
        layers += [keras.layers.Dense(units, "relu"), keras.layers.Dropout(DROPOUT)]
    return keras.Sequential([*layers, keras.layers.Dense(1, "sigmoid")])


def load_clients():
    """Each client's rows, from the file named by the script's first argument."""
    saved = np.load(sys.argv[1])
    x, label, person = saved["x"], saved["label"].astype(np.float32)[:, None], saved["person"]
    return [(x[person == number], label[person == number]) for number in np.unique(person)]


def mean_seconds(run_round, rounds):
    """The mean processor time of `run_round(number)` over so many rounds."""
    start = time.process_time()
    for number in range(rounds):
        run_round(number)
    return (time.process_time() - start) / rounds


def selected(clients, number):
    order = np.random.default_rng(number).permutation(len(clients))
    return [clients[index] for index in order[: round(SHARE * len(clients))]]


def best_seconds(call, budget=1.0):
    """The least processor time of a call, over `budget` seconds of them. A first call, which may compile, is free."""
    call()
    times = []
    while sum(times) < budget:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def report_sizes(trainer):
    """Prints the time of `trainer(x, y)()` for each number of rows among the script's arguments."""
    sizes = [int(argument) for argument in sys.argv[1:]]
    print(json.dumps([best_seconds(trainer(*some_rows(size))) for size in sizes]))
