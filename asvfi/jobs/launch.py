"""`asvfi run`: Snakemake in this process, then the closing table and the exit status."""

import re
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

lazy from snakemake.cli import parse_args, parse_config
lazy from snakemake.exceptions import CliException
lazy from snakemake.logging import logger
lazy from snakemake.settings.enums import Quietness

from asvfi import machine
from asvfi.errors import InputError
from asvfi.files import shipped
from asvfi.jobs import importing
from asvfi.jobs.workers import Pool

_CHATTER = ("Select jobs", "Execute ", "Assuming unrestricted", "Using shell", "Cleaning up SLURM", "MinJobAge")


def run_workflow(config_file: Path, cores: str, slurm: bool, options: Sequence[str]) -> int:
    if slurm and not shutil.which("sbatch"):
        raise InputError("--slurm needs sbatch, which is not on the PATH")
    # First, so that its imports overlap with Snakemake's. A wrong guess of the kind costs only their time.
    with config_file.open("rb") as file:
        kind = "study" if re.search(rb"(?m)^study:", file.read(2**16)) else "model"
    pool = Pool(Path.cwd(), [f"asvfi.jobs.{kind}_plan"])

    with importing():
        from snakemake.cli import args_to_api

        from asvfi.jobs import display
        from asvfi.jobs.driver import Driver

    if slurm:
        where = [f"--profile={shipped('workflow/profiles/slurm')}", f"--local-cores={2 if cores == 'all' else cores}"]
    else:
        where = [f"--cores={machine.cores() if cores == 'all' else cores}"]
    parser, arguments, overrides = _parsed([*where, *options])
    if not (slurm or arguments.dryrun) and cores != "1" and machine.cores() > 1:
        pool.prepare([f"asvfi.jobs.{kind}", "asvfi.report.figures"])
    files = [config_file, *map(Path, arguments.configfile or [])]
    driver = Driver.launched = Driver.planned(files, overrides, pool, arguments.executor == "slurm")
    arguments.targets = {_target(name, driver.config.folder, driver.prefix) for name in arguments.targets or ["all"]}
    succeeded, workflow = args_to_api(arguments, parser), driver.workflow
    if pool.stopped:
        display.say("Stopped, with all its jobs. The same command resumes the run.")
        return 128 + signal.SIGTERM
    if workflow is None or workflow.executor_plugin is None or workflow.dryrun or workflow.touch:
        return 0 if succeeded else 1
    accepted = driver.summarise().accepted
    for message in driver.failures.values():
        display.say(message, "red")
    display.say(f"Results are in {driver.config.folder}")
    return 1 if driver.failures else 3 if not accepted else 0 if succeeded else 1


def _target(name: str, folder: Path, prefix: Path) -> str:
    """A rule's name, or a file given from here or from the run's folder, as the rules spell it."""
    path = Path(name).resolve()
    return name if name.isidentifier() else str(prefix / (path.relative_to(folder) if folder in path.parents else name))


def _parsed(options: Sequence[str]) -> tuple[Any, Any, dict[str, Any]]:
    own = [f"--snakefile={shipped('Snakefile')}", f"--workflow-profile={shipped('workflow/profiles/default')}"]
    try:
        parser, arguments = parse_args([*own, *options])
    except CliException as error:
        raise InputError(str(error)) from None
    try:
        overrides = parse_config(arguments.config)
    except ValueError:
        raise InputError("--config takes entries such as sectors=10 or 'solver={max_sweeps: 400}'") from None
    if arguments.quiet is None and not (arguments.dryrun or arguments.verbose):
        arguments.quiet = {Quietness.HOST, Quietness.RULES, Quietness.PROGRESS}  # The driver shows each job instead.
        logger.addFilter(lambda record: not str(record.msg).startswith(_CHATTER))
    return parser, arguments, overrides
