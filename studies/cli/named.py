"""Commands that bring their own data."""

from importlib import import_module
from pathlib import Path
from typing import Any

import click

from .options import (
    choice,
    cluster_options,
    deliver,
    folder_option,
    pick_workers,
    run_options,
)

CLASSICS = ("astronauts", "food-trucks")


@click.command()
@folder_option("Where to write the report, its tables and the example studies.", default="demo")
@run_options
def demo(out: Path, seed: int, device: str) -> None:
    """Run everything on bundled examples, and write a report."""
    from tom.studies.demo import demo_files

    deliver(lambda: demo_files(out, seed, device), out)


@click.command()
@click.argument("name", type=choice("robots", "beliefs-data", "explicability", "collaboration", *CLASSICS))
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), help="The human data, if it needs any."
)
@folder_option("Where to write the report, tables and figures.", required=True)
@click.option("--quick", is_flag=True, help="For collaboration: a small size, too noisy to quote.")
@cluster_options
@run_options
def study(name: str, data: Path | None, out: Path, quick: bool, seed: int, device: str, **cluster: Any) -> None:
    """Run a named study.

    robots: eight robots choose between two charging stations, five times each; BOLFI beside the exact posterior.

    beliefs-data: the beliefs paper's Experiments 4 and 5.1, on the folder that `tom data yu2024` makes.

    explicability: its Experiments 2 and 5.2, with simulated observers. With --data, one of them is fitted afresh.

    collaboration: its Tables 2 and 5 and Figure 10, by training every agent. If stopped, it goes on where it was.

    astronauts: costs and rewards, as in Jara-Ettinger and others (2020). Needs --data.

    food-trucks: desires and beliefs, as in Baker and others (2017). Needs --data.
    """
    workers, module = pick_workers(**cluster), name.replace("-", "_")
    files = import_module(f"tom.studies.classics.{module}_study" if name in CLASSICS else f"tom.studies.{module}").files
    if name == "collaboration" and not data:
        deliver(lambda: files(seed, device, out / "work", quick, workers), out)
    elif name != "collaboration" and not (quick or workers):
        deliver(lambda: files(seed, device, data), out)
    else:
        raise click.UsageError("--quick and workers are for collaboration alone, which takes no --data")
