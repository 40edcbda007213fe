"""Time every feature beside its peer, store the results as NetCDF and print them as Markdown.

Name some groups to run only those. Python calls get one BLAS thread, and workflow runs two cores.
"""

import platform
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click
import psutil
from tables import gather, markdown
from threadpoolctl import threadpool_limits

from asvfi import storage

GROUPS = {
    "steps": "The Bellman step beside IPOPT",
    "recipe": "A whole solve beside the published recipe",
    "startup": "Start-up",
    "runs": "Whole workflow runs",
    "sweeps": "Small cases in a sweep, and Slurm",
    "ranks": "MPI ranks",
    "interactions": "Aggregates and networks",
    "chains": "A Markov chain beside DiscreteDP",
    "calls": "Python calls",
    "risks": "Recursive preferences, disasters and kinks",
    "horizons": "Finite horizons",
    "simulations": "Paths, moments and a calibration",
    "dolo_peer": "A business cycle beside dolo",
    "uncertain": "Uncertain parameters beside separate solves",
    "study_runs": "Surrogates and studies",
    "study_functions": "AutoSurrogate beside scikit-learn",
    "study_sizes": "The largest studies",
    "study_bands": "The Gaussian processes' 95% bands",
}
"""Each is a module whose `measure(small)` yields rows and figures. An option for one group is its second argument."""
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
PEERS = ("casadi", "scikit-learn")
OTHER_PEERS = Path(__file__).with_name("peers.txt")


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
@click.option("--small", is_flag=True, help="Small sizes only, to try the benchmarks out.")
@click.option("--output", default="results/bench.nc", type=Path, show_default=True)
@click.option("--dolo", "dolo_peer", type=(FILE, FILE), metavar="PYTHON RBC_YAML", help="dolo_peer needs these.")
@click.option("--functions", "study_functions", type=FILE, help="For study_functions, in place of the built-in ones.")
@click.option("--onera", "study_sizes", type=FILE, help="The ONERA M6 table, for one more row of study_sizes.")
def main(groups, small, output, **options):
    titles, found, began = {name: GROUPS[name] for name in groups or GROUPS}, [], time.perf_counter()
    if "dolo_peer" in titles and not options["dolo_peer"]:
        if groups:
            raise click.UsageError("dolo_peer needs --dolo PYTHON RBC_YAML")
        click.echo(f"Left out for want of --dolo: {titles.pop('dolo_peer')}", err=True)
    machine = f"{psutil.cpu_count()} {platform.machine()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB"
    pinned = [line.replace("==", " ") for line in OTHER_PEERS.read_text().splitlines() if not line.startswith("#")]
    peers = ", ".join([*(f"{name} {version(name)}" for name in PEERS), *pinned])
    output.parent.mkdir(parents=True, exist_ok=True)
    for name in titles:
        group = import_module(name)  # First, since the limit reaches only libraries that are loaded.
        with threadpool_limits(1):
            for result in group.measure(small, *[options[name]] if name in options else []):
                click.echo(f"{time.perf_counter() - began:4.0f} s  {result}", err=True)
                found.append((name, result))
        dataset = gather(found).assign_attrs(machine=machine, peers=peers, small=int(small))
        storage.write(dataset, output)  # After each group, so that a failure keeps the earlier ones.
    click.echo(markdown(dataset, titles))
    click.echo(f"\nMeasured in {time.perf_counter() - began:.0f} s on {machine}, with {peers}.")


if __name__ == "__main__":
    main()
