"""Keras `fit`, warm: the dropout paper's own stack."""

import keras
from paper_task import BATCH, EPOCHS, RATE, keras_network, report_sizes

model = keras_network(keras)
model.compile(keras.optimizers.Adam(RATE), "binary_crossentropy")
report_sizes(lambda x, y: lambda: model.fit(x, y, BATCH, EPOCHS, verbose=0))
