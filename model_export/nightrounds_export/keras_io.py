"""A Keras MLP into a bundle, with its weights, and a bundle's model back out. Importing this loads TensorFlow."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np

from nightrounds.bundle import Bundle, Floats
from nightrounds.errors import InputError
from nightrounds.runtime import run
from nightrounds.study import Study
from nightrounds_export.export import export_bundle
from nightrounds_export.graph.network import LEAK

ACCEPTED = (
    "InputLayer", "Normalization", "Concatenate", "Dense", "Activation", "ReLU", "LeakyReLU", "Softmax", "Dropout",
)  # fmt: skip


def to_keras(bundle: Bundle) -> keras.Model:
    """A model that gives the bundle's calibrated probabilities: of the second class, or of each of three or more.

    Its input is `Rows.x`. With embeddings, a second input takes each row's embedding.
    """
    manifest, model, network = bundle.manifest, bundle.model, bundle.manifest.recipe.network
    features, limit = keras.Input((len(manifest.features),), name="features"), manifest.settings["limit"]
    inputs = value = features
    if network.standardise:
        value = keras.layers.Normalization(mean=model.mean, variance=np.square(model.scale))(value)
    value = keras.ops.clip(value, -limit, limit)
    if network.embedding:
        inputs = [features, keras.Input((network.embedding,), name="embedding")]
        value = keras.layers.Concatenate()([value, inputs[1]])
    *hidden, (kernel, bias) = model.layers(manifest)
    for layer in hidden:
        value = _dense(value, *layer)
        value = (keras.layers.ReLU() if network.activation == "relu" else keras.layers.LeakyReLU(LEAK))(value)
        if network.dropout:
            value = keras.layers.Dropout(network.dropout)(value)
    if len(bias) > 1:
        return keras.Model(inputs, _dense(value, kernel, bias, "softmax"))
    return keras.Model(inputs, _dense(value, kernel * model.slope, bias * model.slope + model.shift, "sigmoid"))


def _dense(value: Any, kernel: Floats, bias: Floats, activation: str | None = None) -> Any:
    layer = keras.layers.Dense(len(bias), activation)
    output = layer(value)
    layer.set_weights([kernel, bias])
    return output


def from_keras(model: keras.Model, study: Study) -> Bundle:
    """The study's bundle, with the model's layers and weights in place of the study's `network`.

    The model is a chain of Dense layers with ReLU or leaky ReLU and perhaps dropout, after an optional Normalization.
    It ends in a sigmoid, a softmax or logits. A model that the bundle would not reproduce is refused.
    """
    if not (isinstance(model, keras.Model) and model.built):
        raise InputError("Expected a built Keras model. Start it with `keras.Input`.")
    found: dict[str, list[Any]] = {kind: [] for kind in ACCEPTED}
    for layer in model.layers:
        if (kind := type(layer).__name__) not in found:
            raise InputError(f"The layer `{layer.name}` is a {kind}. A bundle can hold only {', '.join(ACCEPTED)}.")
        found[kind].append(layer)
    if not found["Dense"]:
        raise InputError("The Keras model has no Dense layer.")
    bundle = export_bundle(study.changed(network=_network(found)))
    _copy_weights(found["Dense"], bundle)
    for layer in found["Normalization"]:
        mean, variance = (np.resize(np.array(part), len(bundle.model.mean)) for part in (layer.mean, layer.variance))
        scale = np.maximum(np.sqrt(variance), keras.config.epsilon())
        bundle = bundle.with_model(replace(bundle.model, mean=mean, scale=scale))
    _check_agreement(model, bundle)
    return bundle


def _network(found: dict[str, list[Any]]) -> dict[str, Any]:
    hidden, rates = found["Dense"][:-1], [float(layer.rate) for layer in found["Dropout"]]
    if rates and rates != rates[:1] * len(hidden):
        raise InputError("A bundle has one dropout rate, after every hidden layer. Give the Keras model that, or none.")
    leaky = found["LeakyReLU"] or any(float(layer.negative_slope) for layer in found["ReLU"])
    return {
        "hidden": [layer.units for layer in hidden],
        "activation": "leaky_relu" if leaky else "relu",
        "dropout": rates[0] if rates else 0,
        "standardise": bool(found["Normalization"]),
        "start": "random",  # "base_rate" would replace the output's bias
    }


def _copy_weights(layers: list[Any], bundle: Bundle) -> None:
    """If the Keras model has no embedding, the embedding's weights keep their random start."""
    manifest, inputs, outputs = bundle.manifest, layers[0].kernel.shape[0], layers[-1].units
    if inputs not in (len(manifest.features), manifest.widths[0]):
        raise InputError(f"Expected a Keras model of {len(manifest.features)} inputs, and got one of {inputs}.")
    if outputs not in (len(manifest.recipe.classes), manifest.widths[-1]):
        raise InputError(f"Expected a Keras model of {manifest.widths[-1]} outputs, and got one of {outputs}.")
    for layer, (kernel, bias) in zip(layers, bundle.model.layers(manifest), strict=True):
        block = np.vstack([np.array(layer.kernel), np.array(layer.bias) if layer.use_bias else np.zeros(layer.units)])
        if layer.units > len(bias):  # a softmax of two is the sigmoid of their difference
            block = np.diff(block)
        if len(block) - 1 > len(kernel):
            raise InputError(f"The layer `{layer.name}` does not follow from the one before it alone.")
        kernel[: len(block) - 1], bias[:] = block[:-1], block[-1]


def _check_agreement(model: keras.Model, bundle: Bundle) -> None:
    rows, embedding = 256, bundle.manifest.recipe.network.embedding
    drawn = np.random.default_rng(0).uniform(-2, 2, (rows, len(bundle.model.mean)))
    x, blank = (bundle.model.mean + bundle.model.scale * drawn).astype(np.float32), np.zeros((rows, embedding), "f")
    ours = run(bundle, "predict", {"x": x, "embeddings": blank, "person": np.arange(rows)})["probabilities"]
    try:
        theirs = np.array(model([x, blank] if len(getattr(model, "inputs", ())) == 2 else x))
    except ValueError:
        raise InputError(f"The Keras model does not take rows of {x.shape[1]} features.") from None
    squashed = keras.ops.sigmoid(theirs) if theirs.shape[1] == 1 else keras.ops.softmax(theirs)
    if not any(np.allclose(ours[:, -theirs.shape[1] :], each, atol=1e-4) for each in (theirs, np.array(squashed))):
        raise InputError(
            "A bundle would not give this Keras model's predictions. It holds a plain chain of Dense layers, "
            f"each followed by ReLU, or each by leaky ReLU with a slope of {LEAK}."
        )
