"""A model solve. For each case and round: sample, gradients, subspace, iterate. Then errors, verdict, collect."""

LAST_CANDIDATE = f"{{case}}/round{driver.config.solver.rounds - 1}/candidate.nc"


wildcard_constraints:
    case=r"[a-z]+/\d+(/[^/]+/\d+)?",
    round=r"\d+",


def previous_candidate(wildcards):
    round = int(wildcards.round)
    return f"{wildcards.case}/round{round - 1}/candidate.nc" if round else driver.origin


rule sample:
    input:
        previous=previous_candidate,
    output:
        "{case}/round{round}/states.nc",
    log:
        "logs/{case}/round{round}/sample.log",
    params:
        key=driver.key("sample"),
    localrule: True
    run:
        driver.execute(rule, wildcards, input, log)


rule gradients:
    input:
        states="{case}/round{round}/states.nc",
    output:
        "{case}/round{round}/gradients.nc",
    log:
        "logs/{case}/round{round}/gradients.log",
    params:
        key=driver.key("gradients"),
    threads: driver.threads("gradients")
    resources:
        **driver.resources("gradients"),
    run:
        driver.execute(rule, wildcards, input, log)


rule subspace:
    input:
        gradients="{case}/round{round}/gradients.nc",
    output:
        "{case}/round{round}/subspace.nc",
    log:
        "logs/{case}/round{round}/subspace.log",
    params:
        key=driver.key("subspace"),
    localrule: True
    run:
        driver.execute(rule, wildcards, input, log)


rule iterate:
    input:
        gradients="{case}/round{round}/gradients.nc",
        subspace="{case}/round{round}/subspace.nc",
    output:
        "{case}/round{round}/candidate.nc",
    log:
        "logs/{case}/round{round}/iterate.log",
    params:
        key=driver.key("iterate"),
    threads: driver.threads("iterate")
    resources:
        **driver.resources("iterate"),
    run:
        driver.execute(rule, wildcards, input, log)


rule errors:
    input:
        candidate=LAST_CANDIDATE,
    output:
        "{case}/errors.nc",
    log:
        "logs/{case}/errors.log",
    params:
        key=driver.key("errors"),
    threads: driver.threads("errors")
    resources:
        **driver.resources("errors"),
    run:
        driver.execute(rule, wildcards, input, log)


# Also publishes solution.nc, if the case is solved.
rule verdict:
    input:
        candidate=LAST_CANDIDATE,
        errors="{case}/errors.nc",
    output:
        "{case}/verdict.nc",
    log:
        "logs/{case}/verdict.log",
    params:
        key=driver.key("verdict"),
    localrule: True
    run:
        driver.execute(rule, wildcards, input, log)


rule simulate:
    input:
        verdict="{case}/verdict.nc",
    output:
        "{case}/simulation.nc",
    log:
        "logs/{case}/simulate.log",
    params:
        key=driver.key("simulate"),
    resources:
        **driver.resources("simulate"),
    run:
        driver.execute(rule, wildcards, input, log)


rule effects:
    input:
        verdict="{case}/verdict.nc",
    output:
        "{case}/effects.nc",
    log:
        "logs/{case}/effects.log",
    params:
        key=driver.key("effects"),
    resources:
        **driver.resources("effects"),
    run:
        driver.execute(rule, wildcards, input, log)


rule collect:
    input:
        verdicts=[f"{case}/verdict.nc" for case in driver.config.cases],
    output:
        "errors.nc",
    log:
        "logs/collect.log",
    params:
        key=driver.key("collect"),
    localrule: True
    run:
        driver.execute(rule, wildcards, input, log)
