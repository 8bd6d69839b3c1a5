"""`nightrounds compare`."""

from pathlib import Path
from typing import Annotated

import typer

from nightrounds.logs.arguments import load, reads_data
from nightrounds.study import Study
from nightrounds.terminal import JsonFlag, console, print_json
from nightrounds_experiments.runner import Compute, FreshFlag, SchedulerOption, WorkersOption

METHODS_HELP = (
    "Some of rule, recent_rule, logistic, boosting, centralised, individual, federated, personalised, cross_silo and "
    "paper. Default: all."
)


@reads_data
def compare(
    study: Study,
    data: Annotated[Path | None, typer.Argument(help="A file or a folder. Without it, the synthetic cohort.")] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Repeat with this many deals of the folds.")] = 1,
    methods: Annotated[str | None, typer.Option(metavar="A,B", help=METHODS_HELP)] = None,
    split: Annotated[str | None, typer.Option(metavar="people|time", help="Default: both.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the table as CSV, and the figures.")] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    fresh: FreshFlag = False,
    json: JsonFlag = False,
) -> None:
    """Compare simple rules, pooled models and federated training, on rows that none of them trained on."""
    compute = Compute(workers, scheduler, fresh)
    study, contents = load(data, study)
    if out:  # before the runs, so that a folder that cannot be made costs no wait
        out.mkdir(parents=True, exist_ok=True)

    from nightrounds_experiments.comparison.running import compared

    names = None if methods is None else [name.strip() for name in methods.split(",")]
    found = compared(contents, study, seeds=seeds, methods=names, split=split, compute=compute)
    if out:
        found.save(out)
    if json:
        print_json(found.to_json())
    else:
        saved = f"Table and figures: {out}" if out else "Add --out DIR for CSV and figures. The saved runs are reused."
        console().print(f"{found}\n{saved}")
