"""Stock FedAvg over clients that do no work. It prints the moment at which each round ends."""

import time

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

client = ClientApp()
server = ServerApp()


@client.train()
def train(message, context):
    content = {"arrays": message.content["arrays"], "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)


@server.main()
def main(grid, context):
    nodes, rounds, weights = (context.run_config[name] for name in ("nodes", "rounds", "weights"))
    strategy = FedAvg(fraction_evaluate=0.0, min_train_nodes=nodes, min_available_nodes=nodes)
    strategy.start(
        grid,
        ArrayRecord([np.zeros(weights, np.float32)]),
        num_rounds=rounds,
        evaluate_fn=lambda number, arrays: print("round ended at", time.time(), flush=True),
    )
