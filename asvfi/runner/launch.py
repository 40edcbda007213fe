"""`asvfi run`: Snakemake in this process, then the closing table and the exit status."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from asvfi.errors import InputError
from asvfi.files import shipped
from asvfi.runner.workers import Pool

_CHATTER = ("Select jobs", "Execute ", "Assuming unrestricted", "Using shell")


def run_workflow(config_file: Path, cores: str, slurm: bool, options: Sequence[str]) -> int:
    if slurm and not shutil.which("sbatch"):
        raise InputError("--slurm needs sbatch, which is not on the PATH")
    pool = Pool(Path.cwd(), ["asvfi.stages.bookends"])  # First, so that its imports overlap with Snakemake's.

    from asvfi.runner import display
    from asvfi.runner.driver import Driver

    Driver.requested = config_file.absolute(), pool
    if slurm:
        where = [f"--profile={shipped('workflow/profiles/slurm')}", f"--local-cores={2 if cores == 'all' else cores}"]
    else:
        where = [f"--cores={cores}"]
    succeeded = _snakemake([*where, *options])
    driver = Driver.current
    if driver is None or not driver.is_executing:
        return 0 if succeeded else 1
    summary = driver.summarise()
    for message in driver.failures.values():
        display.say(message, "red")
    display.say(f"Results are in {driver.config.folder}")
    return 1 if not succeeded else 0 if summary.accepted else 3


def _snakemake(options: Sequence[str]) -> bool:
    from snakemake.cli import args_to_api, parse_args, parse_config
    from snakemake.exceptions import CliException
    from snakemake.logging import logger
    from snakemake.settings.enums import Quietness

    own = [f"--snakefile={shipped('Snakefile')}", f"--workflow-profile={shipped('workflow/profiles/default')}"]
    try:
        parser, arguments = parse_args([*own, *options])
    except CliException as error:
        raise InputError(str(error)) from None
    try:
        parse_config(arguments.config)
    except ValueError:
        raise InputError("--config takes entries such as sectors=10 or 'solver={max_sweeps: 400}'") from None
    if arguments.quiet is None and not (arguments.dryrun or arguments.verbose):
        arguments.quiet = {Quietness.HOST, Quietness.RULES, Quietness.PROGRESS}  # The driver shows each job instead.
        logger.addFilter(lambda record: not str(record.msg).startswith(_CHATTER))
    return bool(args_to_api(arguments, parser))
