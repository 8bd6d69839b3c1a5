"""Turns a study into a bundle. TensorFlow runs in a process of its own, and only for a graph not yet in the cache."""

import os
import pickle
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from nightrounds import vectors
from nightrounds.bundle import Bundle, Model, digest
from nightrounds.study import Study
from nightrounds_export.structure import Structure, describe, structure_of


def export_bundle(study: Study) -> Bundle:
    """The study's bundle, with the starting weights that its seed gives."""
    draft = describe(study.recipe)
    graph = _cached(structure_of(draft))
    manifest = draft.model_copy(update={"graph": digest(graph)})
    return Bundle(graph, manifest, Model.initial(manifest, study.seed))


def _cached(structure: Structure) -> bytes:
    folder = Path(os.environ.get("NIGHTROUNDS_CACHE") or user_cache_path("nightrounds"), "graphs")
    path = folder / digest(_source() + repr(structure).encode())
    if graph := _read(path):
        return graph
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if graph := _read(path):
            return graph
        graph = _convert(structure)
        path.write_bytes(digest(graph).encode() + graph)
        return graph


def _read(path: Path) -> bytes | None:
    """An entry starts with its graph's digest, so one that is half written or damaged counts as absent."""
    entry = path.read_bytes() if path.exists() else b""
    return entry[64:] if entry[:64] == digest(entry[64:]).encode() else None


@cache
def _source() -> bytes:
    here = Path(__file__).parent
    files = [here / "features.py", Path(vectors.__file__), *sorted(here.glob("graph/*.py"))]
    return b"".join(file.read_bytes() for file in files)


def _convert(structure: Structure) -> bytes:
    if find_spec("tensorflow") is None:
        raise ModuleNotFoundError("Exporting a graph needs the `export` extra.", name="tensorflow")
    command = [sys.executable, "-P", "-m", "nightrounds_export.graph"]
    done = subprocess.run(command, input=pickle.dumps(structure), capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"TensorFlow could not export the graph:\n{done.stderr.decode(errors='replace')[-4000:]}")
    return done.stdout
