"""The command that measures speed."""

from importlib import import_module
from pathlib import Path

import click

from .options import (
    choice,
    csv_option,
    deliver,
    run_options,
    show,
)


@click.command()
@click.argument(
    "name",
    type=choice(
        "goals", "preferences", "bolfi", "ma2", "learning", "team", "ppo", "lab", "comparison", "acting", "devices"
    ),
)
@click.option("--quick", is_flag=True, help="A small size, which shows that it runs but is too noisy to quote.")
@csv_option
@run_options
def benchmark(name: str, quick: bool, csv: Path | None, seed: int, device: str) -> None:
    """Time tom beside other tools, in one run.

    goals and preferences: exact inference. bolfi and ma2: against ELFI, on robots and on a time series.
    learning: batched Q-learning against a Python loop. team: the collaborator against the best response.
    ppo: training against Stable-Baselines3. lab: the server with 50 simulated participants at once.
    comparison: its intervals, on simulated experiments. acting: designed stimuli and assistants, on simulated robots.
    devices: the batched work on the CPU and on each GPU.
    """
    table = import_module(f"tom.studies.benchmarks.{name}").run(quick, seed, device)
    deliver(dict, None, csv, lambda: table)
    if not csv:
        show(table)
