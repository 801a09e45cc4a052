"""Commands that fit models to people."""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click

import tom

from .options import (
    choice,
    csv_option,
    deliver,
    folder_option,
    pairs,
    protect,
    reward_range_option,
    run_options,
    show,
    study_argument,
)


@click.command(epilog="\b\nExample:\n  tom clone walks --out model\n  tom goals my-study --agent model --csv -")
@partial(study_argument, or_log=True)
@click.option("--test-participants", metavar="A,B,...", help="Who is kept for the test.  [default: a random fifth]")
@click.option(
    "--model",
    type=choice("network", "habits", "planes", "planes-history"),
    help="Which to keep.  [default: network or habits, by validation]",
)
@click.option("--search", is_flag=True, help="Tune the networks on planes over the beliefs paper's 100 settings.")
@csv_option
@folder_option("Write the models, tables, figures and report.html here.")
@run_options
def clone(study: "tom.Study | tom.Log", csv: Path | None, out: Path | None, **options: Any) -> None:
    """Learn how people walk to their goals, from a study or a game log.

    Fits several agent models, compares them on people left out, and saves the best for --agent. The table has the
    columns trial, step, probability and top, for each move of the test people.
    """
    protect(csv, study)
    result = tom.clone(study, **options)
    if not csv:
        rows = result.comparison().query(f"split == '{result.held_out}'")
        show(rows.drop(columns=["people", "moves", *rows.filter(like="extra")]))
    click.echo(f"Chose {result.chosen}" + ("" if out else "; give --out DIR to save it"), err=True)
    deliver(result.files, out, csv, result.predictions)


@click.command(
    epilog="\b\nExamples:\n  tom fit my-study --out results\n"
    "  tom fit my-study --ratings export.csv --column participant=PROLIFIC_PID --column Q0=red --out results"
)
@study_argument
@click.option(
    "--ratings",
    type=click.Path(path_type=Path),
    help="A table, or a jsPsych or Qualtrics export.  [default: STUDY's ratings.csv]",
)
@click.option(
    "--column",
    multiple=True,
    callback=pairs("NAME=VALUE"),
    metavar="NAME=VALUE",
    help="A role's column (trial=stim), or what a column rates (Q1=task1/red).",
)
@click.option("--columns", type=click.Path(path_type=Path), metavar="FILE", help="Many such pairs, in a file.")
@click.option("--kind", type=choice("choice", "likert", "slider", "mean"), help="Of the ratings.  [default: inferred]")
@click.option("--scale", type=(float, float), metavar="LOW HIGH", help="Its two ends.  [default: inferred]")
@click.option("--labels", metavar="A,B,...", help="The names of the levels, lowest first, or of the buttons.")
@click.option("--question", help="Which to fit, where the file holds several.")
@click.option("--exclude", default="", metavar="A,B,...", help="Participants to leave out.")
@click.option(
    "--about", type=choice("goals", "preferences"), help="What people judged.  [default: by the study's design]"
)
@click.option("--agent", default="human", metavar="NAME|PATH", help="The behavioural observer's model of movement.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="Give once for each to compare.  [default: all but switching]",
)
@reward_range_option
@click.option("--folds", type=int, help="At most this many.  [default: 25; larger studies: 10 or 5]")
@csv_option
@folder_option("Write the tables, posteriors, figures and report.html here.")
@run_options
def fit(study: "tom.Study", ratings: Path | None, csv: Path | None, out: Path | None, **options: Any) -> None:
    """Fit observer models to people's ratings, and compare them.

    The table has the columns model, trial, step, item, observed and predicted, each predicted by a fit that left that
    trial out. The model named selected is the others' average, weighted within each fold.
    """
    mapping, file = options.pop("column"), options.pop("columns")
    if mapping and file:
        raise click.UsageError("give --column or --columns, not both")
    reading = {name: options.pop(name) for name in ("kind", "scale", "labels", "question", "exclude")}
    loaded = tom.load_ratings(ratings, study, columns=mapping or file, **reading)
    protect(csv, study, loaded.file, file)
    click.echo("\n".join(loaded.notes), err=True)
    result = tom.fit(study, loaded, models=options.pop("models") or None, **options)
    click.echo(
        f"Fitted as judgements of {result.about}" + ("" if options["about"] else " (inferred; see --about)"), err=True
    )
    deliver(result.files, out, csv, result.predictions)
    if not csv:
        show(result.comparison()[["model", "r", "r_low", "r_high", "rmse", "agreement", "wins", "elpd_diff", "r_hat"]])


@click.command()
@click.argument("name", type=choice("yu2024"))
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The authors' files, in place of a download.",
)
def data(name: str, folder: Path, source: Path | None) -> None:
    """Download public human data, and convert it to studies in DIR.

    yu2024: walks and goal guesses by the authors of the beliefs paper (CC BY 4.0).
    """
    from tom.results.tables import write_all

    files = import_module(f"tom.studies.{name}").files(source)
    write_all({folder / name: write for name, write in files.items()})
    click.echo("\n".join(f"Wrote {study}" for study in sorted({(folder / name).parent for name in files})), err=True)
