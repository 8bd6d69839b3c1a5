"""A bundle: the graph, its manifest and the weights, in memory and as a folder."""

import hashlib
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from nightrounds.errors import InputError
from nightrounds.recipe import Recipe

FORMAT = 1

Floats = NDArray[np.float32]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Provenance(BaseModel):
    """Where a saved bundle's weights came from."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    weights: Digest
    release: int | None = None
    trained_until: date | None = None
    synthetic: bool = False
    untrained: bool = False
    bands: tuple[float, float] = (0.3, 0.6)


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT
    graph: Digest
    recipe: Recipe
    features: tuple[str, ...]
    centres: tuple[tuple[float, ...], ...]
    spans: tuple[tuple[float, ...], ...]
    """The ranges, centre ± span for each feature, in which `statistics` takes moments; narrowest first."""
    settings: dict[str, float]
    """Numbers that a client passes, each as a tensor of one float, to any signature with an input of that name."""
    provenance: Provenance | None = None

    @property
    def widths(self) -> tuple[int, ...]:
        """Units in each layer, from the features and the embedding after them to the output."""
        network, classes = self.recipe.network, len(self.recipe.classes)
        return (len(self.features) + network.embedding, *network.hidden, 1 if classes == 2 else classes)

    @property
    def weight_count(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        try:
            found = _Versioned.model_validate_json(content).format
            if found > FORMAT:
                raise InputError(f"This bundle has format {found}, and this release reads {FORMAT}. Upgrade.")
            return cls.model_validate_json(content)
        except ValidationError as error:
            problem = error.errors()[0]
            place = f" at `{'.'.join(map(str, problem['loc']))}`" if problem["loc"] else ""
            raise InputError(f"The bundle's manifest is damaged{place}: {problem['msg']}.") from None


class _Versioned(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int


@dataclass(frozen=True, eq=False)
class Model:
    """The numbers in `weights.bin`. A client passes them whole, as the `model` tensor, and the graph slices them."""

    weights: Floats
    """Each layer's kernel, as [inputs, outputs], and then its bias."""
    mean: Floats
    scale: Floats
    slope: float = 1.0
    shift: float = 0.0
    """With two classes, the calibrated logit is `slope * logit + shift`."""
    threshold: float = 0.5
    """With two classes, the second is predicted from this calibrated probability up."""

    def tensor(self) -> Floats:
        parts = [self.weights, self.mean, self.scale, np.array([self.slope, self.shift, self.threshold])]
        return np.concatenate(parts, dtype=np.float32)

    def to_bytes(self) -> bytes:
        return self.tensor().astype("<f4", copy=False).tobytes()

    @classmethod
    def from_bytes(cls, manifest: Manifest, content: bytes) -> Self:
        count, features = manifest.weight_count, len(manifest.features)
        expected = count + 2 * features + 3
        if len(content) != 4 * expected:
            raise InputError(f"Expected {expected:,} numbers in the weights, and got {len(content) / 4:,g}.")
        numbers = np.frombuffer(content, "<f4")
        if not np.isfinite(numbers).all():
            raise InputError("The weights hold a number that is not finite.")
        mean, scale = numbers[count:-3].reshape(2, features)
        return cls(numbers[:count], mean, scale, *numbers[-3:].tolist())

    def layers(self, manifest: Manifest) -> list[tuple[Floats, Floats]]:
        """Each layer's kernel and bias, as views of `weights`."""
        layers, rest = [], self.weights
        for inputs, outputs in pairwise(manifest.widths):
            block, rest = np.split(rest, [(inputs + 1) * outputs])
            layers.append((block[:-outputs].reshape(inputs, outputs), block[-outputs:]))
        return layers

    @classmethod
    def initial(cls, manifest: Manifest, seed: int) -> Self:
        """Glorot-uniform kernels and zero biases, as Keras starts a dense layer."""
        features, random = len(manifest.features), np.random.default_rng(seed)
        zeros = np.zeros(manifest.weight_count, np.float32)
        model = cls(zeros, np.zeros(features, np.float32), np.ones(features, np.float32))
        kernels = [kernel for kernel, _ in model.layers(manifest)]
        for kernel in kernels[:-1] if manifest.recipe.network.start == "base_rate" else kernels:
            kernel[:] = random.uniform(-1, 1, kernel.shape) * np.sqrt(6 / sum(kernel.shape))
        return model


@dataclass(frozen=True, eq=False)
class Bundle:
    graph: bytes
    manifest: Manifest
    model: Model

    @property
    def is_trained(self) -> bool:
        """Every bias starts at zero, and any training moves some."""
        return any(bias.any() for _, bias in self.model.layers(self.manifest))

    def with_model(self, model: Model) -> "Bundle":
        return replace(self, model=model)

    def save(self, folder: Path, **provenance: object) -> None:
        """Writes the three files. Keywords set fields of `Provenance`."""
        weights, earlier = self.model.to_bytes(), self.manifest.provenance
        record = Provenance.model_validate(
            {**dict(earlier or {}), "untrained": False, **provenance, "weights": digest(weights)}
        )
        manifest = self.manifest.model_copy(update={"provenance": record})
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.tflite").write_bytes(self.graph)
        (folder / "weights.bin").write_bytes(weights)
        (folder / "manifest.json").write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        try:
            described, graph, weights = (
                Path(folder, name).read_bytes() for name in ("manifest.json", "model.tflite", "weights.bin")
            )
        except OSError as error:
            raise InputError(f"{folder} is not a bundle: cannot read {error.filename}.") from None
        manifest = Manifest.from_bytes(described)
        model = Model.from_bytes(manifest, weights)
        if digest(graph) != manifest.graph or not manifest.provenance or digest(weights) != manifest.provenance.weights:
            raise InputError(f"The files in {folder} do not match its manifest. Copy or export the bundle again.")
        return cls(graph, manifest, model)
