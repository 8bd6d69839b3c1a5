"""The limit: the time of training's matrix products alone, were they all run at this core's peak rate."""

import json
import sys
from itertools import pairwise

import numpy as np
from paper_task import EPOCHS, WIDTHS, best_seconds

square = np.ones((1000, 1000), np.float32)
peak = 2 * len(square) ** 3 / best_seconds(lambda: square @ square)
kernels = [inputs * outputs for inputs, outputs in pairwise(WIDTHS)]
per_row = 2 * (3 * sum(kernels) - kernels[0])  # forward, and both gradients, but none for the inputs
print(json.dumps([int(rows) * EPOCHS * per_row / peak for rows in sys.argv[1:]]))
