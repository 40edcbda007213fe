"""What a worker does for the driver before the first job and after the last."""

import pkgutil
from pathlib import Path
from typing import Any

from asvfi import storage
from asvfi.config.schema import Config
from asvfi.stages import report
from asvfi.stages.context import read_plan
from asvfi.stages.plan import Outline, Plan


def prepare(request: dict[str, Any], *_: Any) -> dict[str, Any]:
    """Check the input and list the jobs."""
    config = Config.model_validate(request)
    outline: Outline = pkgutil.resolve_name(config.planner)(config)
    steps = [*outline.steps, *report.steps(config)]
    plan = Plan(steps=steps, summariser=outline.summariser, config=config, working_folder=Path.cwd())
    return plan.model_dump(mode="json")


def discard_damaged(plan_file: str, *_: Any) -> list[str]:
    """Remove outputs that are cut short, or that lost a file published with them, so that they are made again."""
    plan = read_plan(Path(plan_file))
    discarded = []
    for step in plan.steps:
        output = plan.config.folder / step.output
        if output.suffix == ".nc" and output.exists() and not storage.is_whole(output):
            output.unlink()
            discarded.append(step.output)
    return discarded


def summarise(plan_file: str, *_: Any) -> dict[str, Any]:
    plan = read_plan(Path(plan_file))
    return dict(pkgutil.resolve_name(plan.summariser)(plan).model_dump())
