"""A study of a function or a table: sample, gradients, subspace, fit, errors and compare, then collect."""


rule sample:
    input:
        driver.origin,
    output:
        "study/design.nc",
    log:
        "logs/study/sample.log",
    params:
        key=driver.key("sample"),
    localrule: True
    run:
        driver.execute(rule, wildcards, input, log)


rule gradients:
    input:
        design="study/design.nc",
    output:
        "study/runs.nc",
    log:
        "logs/study/gradients.log",
    params:
        key=driver.key("gradients"),
    threads: driver.threads("gradients")
    resources:
        **driver.resources("gradients"),
    run:
        driver.execute(rule, wildcards, input, log)


rule subspace:
    input:
        runs="study/runs.nc",
    output:
        "study/subspace.nc",
    log:
        "logs/study/subspace.log",
    params:
        key=driver.key("subspace"),
    localrule: True
    run:
        driver.execute(rule, wildcards, input, log)


rule fit:
    input:
        runs="study/runs.nc",
        subspace="study/subspace.nc",
    output:
        "study/surrogates.nc",
    log:
        "logs/study/fit.log",
    params:
        key=driver.key("fit"),
    resources:
        **driver.resources("fit"),
    run:
        driver.execute(rule, wildcards, input, log)


rule errors:
    input:
        runs="study/runs.nc",
        subspace="study/subspace.nc",
        surrogates="study/surrogates.nc",
    output:
        "study/errors.nc",
    log:
        "logs/study/errors.log",
    params:
        key=driver.key("errors"),
    resources:
        **driver.resources("errors"),
    run:
        driver.execute(rule, wildcards, input, log)


rule compare:
    input:
        runs="study/runs.nc",
        subspace="study/subspace.nc",
    output:
        "study/comparison.nc",
    log:
        "logs/study/compare.log",
    params:
        key=driver.key("compare"),
    threads: driver.threads("compare")
    resources:
        **driver.resources("compare"),
    run:
        driver.execute(rule, wildcards, input, log)


rule collect:
    input:
        runs="study/runs.nc",
        subspace="study/subspace.nc",
        errors="study/errors.nc",
        comparison="study/comparison.nc",
    output:
        "study.nc",
    log:
        "logs/study/collect.log",
    params:
        key=driver.key("collect"),
    localrule: True
    run:
        driver.execute(rule, wildcards, input, log)
