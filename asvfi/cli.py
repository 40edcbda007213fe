"""The `asvfi` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import sys
from pathlib import Path
from typing import Any
lazy import shlex
lazy import shutil

import click

from asvfi.errors import InputError
lazy from asvfi.config.reading import load
lazy from asvfi.files import shipped
lazy from asvfi.jobs.doctor import examine
lazy from asvfi.jobs.launch import run_workflow

CONFIG_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="asvfi")
def main() -> None:
    """Solve dynamic models with hundreds of states, and study costly functions, with active subspaces."""


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("config", type=CONFIG_FILE)
@click.option("--cores", default="all", show_default=True, metavar="N", help="Cores to use, Slurm jobs aside.")
@click.option("--slurm", is_flag=True, help="Submit the costly jobs to Slurm.")
@click.argument("snakemake_options", nargs=-1, type=click.UNPROCESSED)
def run(config: Path, cores: str, slurm: bool, snakemake_options: tuple[str, ...]) -> None:
    """Run what CONFIG asks for and is not done yet.

    Other options, after CONFIG, go to Snakemake: --dry-run lists the jobs, and --config sectors=10 replaces a key.

    \b
    Exit status: 0  every case is solved
                 1  a job failed
                 2  the input was refused
                 3  a case has no acceptable result
    """
    sys.exit(run_workflow(config, cores, slurm, snakemake_options))


@main.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write a commented config and a sample model into FOLDER (by default, this one)."""
    templates = sorted(path for path in shipped("config/template").iterdir() if path.is_file())
    if taken := [path.name for path in templates if (folder / path.name).exists()]:
        raise InputError(f"{folder.resolve()} already holds {' and '.join(taken)}, so nothing was written")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in templates:
            click.echo(f"Wrote {shutil.copyfile(path, folder / path.name)}")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    click.echo(f"Next: asvfi run {shlex.quote(str(folder / 'config.yaml'))}")


@main.command()
@click.argument("config", required=False, type=CONFIG_FILE)
@click.option("--ranks", type=click.IntRange(min=2), help="Ranks to start. Default: CONFIG's, or 2.")
def doctor(config: Path | None, ranks: int | None) -> None:
    """Check that the MPI library and the launcher (CONFIG's, if given) make one world of ranks."""
    cluster = load([config] if config else []).cluster
    sys.exit(0 if examine(cluster.launcher, ranks or max(cluster.ranks or 2, 2)) else 1)
