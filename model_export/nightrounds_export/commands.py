"""`nightrounds export`."""

from pathlib import Path
from typing import Annotated

import typer

from nightrounds.errors import InputError
from nightrounds.terminal import JsonFlag, console, print_json


def export(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the bundle to.")],
    study: Annotated[Path | None, typer.Option(metavar="FILE", help="A study file.")] = None,
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="A preset, in place of a study file.")] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes the starting weights.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn a study into a bundle with untrained weights."""
    from nightrounds.study import load_study
    from nightrounds_export.export import export_bundle

    chosen = load_study(study, preset=preset)
    _refuse_to_replace_a_model(out)
    with console(stderr=True).status("Exporting the graph"):
        bundle = export_bundle(chosen if seed is None else chosen.changed(seed=seed))
    bundle.save(out, untrained=True)
    manifest = bundle.manifest
    if as_json:
        sizes = {"graph_bytes": len(bundle.graph), "weights": manifest.weight_count, "widths": manifest.widths}
        print_json({"out": out, "graph": manifest.graph, "features": manifest.features, **sizes})
    else:
        console().print(
            f"Wrote an untrained bundle to {out}: layers {'-'.join(map(str, manifest.widths))}, "
            f"{manifest.weight_count:,} weights, and a graph of {len(bundle.graph) / 1000:,.0f} kB."
        )


def _refuse_to_replace_a_model(folder: Path) -> None:
    from nightrounds.bundle import Bundle

    place = folder.resolve()  # `missing/../model` does not exist until saving has made `missing`
    if any((place / name).exists() for name in ("manifest.json", "model.tflite", "weights.bin")):
        try:
            provenance = Bundle.load(place).manifest.provenance
        except InputError:
            provenance = None
        if not (provenance and provenance.untrained):
            raise InputError(f"{folder} holds a model that exporting would overwrite. Choose another folder.")
