from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from nightrounds_experiments.silos.server import train_across_silos

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    train_across_silos(grid, context, Path(__file__).with_name("study.toml"))
