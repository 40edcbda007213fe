"""A model solve. For each case and round: sample, gradients, subspace, iterate. Then refine, errors, verdict, collect."""

import os
import re

CASES = list(driver.config.cases)
LAST_CANDIDATE = f"<run>/{{case}}/round{driver.config.solver.rounds - 1}/candidate.nc"

COLLECTED = "<run>/errors.nc"
CASE_ERRORS = [f"<run>/{case}/errors.nc" for case in CASES]
VERDICTS = [f"<run>/{case}/verdict.nc" for case in CASES]
RESULTS = [COLLECTED, *VERDICTS]


wildcard_constraints:
    case="|".join(map(re.escape, CASES)),
    round=r"\d+",


rule sample:
    input:
        driver.outdated("sample"),
        previous=lambda w: [f"<run>/{w.case}/round{int(w.round) - 1}/candidate.nc"] if int(w.round) else [],
    output:
        "<run>/{case}/round{round}/states.nc",
    log:
        "<run>/logs/{case}/round{round}/sample.log",
    params:
        key=driver.key("sample"),
    resources:
        **driver.resources("sample"),
    run:
        driver.execute("asvfi.jobs.model:sample", wildcards, input, output, params, threads, log)


rule gradients:
    input:
        driver.outdated("gradients"),
        states="<run>/{case}/round{round}/states.nc",
    output:
        "<run>/{case}/round{round}/gradients.nc",
    log:
        "<run>/logs/{case}/round{round}/gradients.log",
    params:
        key=driver.key("gradients"),
    threads: driver.threads("gradients")
    resources:
        **driver.resources("gradients"),
    run:
        driver.execute("asvfi.jobs.model:gradients", wildcards, input, output, params, threads, log)


rule subspace:
    input:
        driver.outdated("subspace"),
        gradients="<run>/{case}/round{round}/gradients.nc",
    output:
        "<run>/{case}/round{round}/subspace.nc",
    log:
        "<run>/logs/{case}/round{round}/subspace.log",
    params:
        key=driver.key("subspace"),
    resources:
        **driver.resources("subspace"),
    run:
        driver.execute("asvfi.jobs.model:subspace", wildcards, input, output, params, threads, log)


rule iterate:
    input:
        driver.outdated("iterate"),
        gradients="<run>/{case}/round{round}/gradients.nc",
        subspace="<run>/{case}/round{round}/subspace.nc",
    output:
        "<run>/{case}/round{round}/candidate.nc",
    log:
        "<run>/logs/{case}/round{round}/iterate.log",
    params:
        key=driver.key("iterate"),
    threads: driver.threads("iterate")
    resources:
        **driver.resources("iterate"),
    run:
        driver.execute("asvfi.jobs.model:iterate", wildcards, input, output, params, threads, log)


rule refine:
    input:
        driver.outdated("refine"),
        candidate=LAST_CANDIDATE,
    output:
        "<run>/{case}/candidate.nc",
    log:
        "<run>/logs/{case}/refine.log",
    params:
        key=driver.key("refine"),
    threads: driver.threads("refine")
    resources:
        **driver.resources("refine"),
    run:
        driver.execute("asvfi.jobs.model:refine", wildcards, input, output, params, threads, log)


rule errors:
    input:
        driver.outdated("errors"),
        candidate="<run>/{case}/candidate.nc",
    output:
        "<run>/{case}/errors.nc",
    log:
        "<run>/logs/{case}/errors.log",
    params:
        key=driver.key("errors"),
    threads: driver.threads("errors")
    resources:
        **driver.resources("errors"),
    run:
        driver.execute("asvfi.jobs.model:errors", wildcards, input, output, params, threads, log)


rule verdict:
    input:
        driver.outdated("verdict"),
        candidate="<run>/{case}/candidate.nc",
        errors="<run>/{case}/errors.nc",
    output:
        "<run>/{case}/verdict.nc",
    log:
        "<run>/logs/{case}/verdict.log",
    params:
        key=driver.key("verdict"),
    resources:
        **driver.resources("verdict"),
    run:
        driver.execute("asvfi.jobs.model:verdict", wildcards, input, output, params, threads, log)


# Only a solved case has a solution, so `verdict` publishes it. This rule lets it be asked for, and fails without it.
rule solution:
    input:
        "<run>/{case}/verdict.nc",
    output:
        update("<run>/{case}/solution.nc"),
    log:
        "<run>/logs/{case}/solution.log",
    localrule: True
    retries: 0
    run:
        if not os.path.exists(output[0]):
            raise WorkflowError(f"{wildcards.case} is not solved: its verdict.nc says why")


rule collect:
    input:
        driver.outdated("collect"),
        verdicts=VERDICTS,
    output:
        COLLECTED,
    log:
        "<run>/logs/collect.log",
    params:
        key=driver.key("collect"),
    localrule: True
    run:
        driver.execute("asvfi.jobs.collect:collect", wildcards, input, output, params, threads, log)


include: "analysis.smk"
