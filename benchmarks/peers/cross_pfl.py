"""pfl-research's FederatedAveraging on its TensorFlow backend. It does not shuffle. Its first round is not timed."""

import os

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # pfl tells variables apart by name, and Keras 3 repeats names

import json
import time
from itertools import pairwise

import numpy as np
import tf_keras as keras
from paper_task import BATCH, EPOCHS, RATE, SHARE, keras_network, load_clients
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.sampling import get_user_sampler
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.tensorflow import TFModel

ROUNDS = 3
clients, network, ends = dict(enumerate(map(list, load_clients()))), keras_network(keras), []
network.compile(keras.optimizers.legacy.Adam(RATE), "binary_crossentropy")
users = FederatedDataset.from_slices(clients, get_user_sampler("minimize_reuse", list(clients)))


class Clock(TrainingProcessCallback):
    def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
        ends.append(time.process_time())
        return False, Metrics()


FederatedAveraging().run(
    algorithm_params=NNAlgorithmParams(ROUNDS, 1000, train_cohort_size=round(SHARE * len(clients)), val_cohort_size=0),
    backend=SimulatedBackend(users, None, [WeightByDatapoints()]),
    model=TFModel(network, {}, keras.optimizers.legacy.SGD(1.0)),
    model_train_params=NNTrainHyperParams(local_num_epochs=EPOCHS, local_learning_rate=RATE, local_batch_size=BATCH),
    model_eval_params=NNEvalHyperParams(local_batch_size=None),
    callbacks=[Clock()],
    send_metrics_to_platform=False,
)
assert all(np.isfinite(part).all() for part in network.get_weights())
print(json.dumps(np.mean([end - start for start, end in pairwise(ends)])))
