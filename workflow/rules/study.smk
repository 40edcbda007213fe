"""A study of a function or a table: sample, gradients, subspace, fit, errors and compare, then collect."""

COLLECTED = "<run>/study.nc"
CASE_ERRORS = EFFECTS = SIMULATIONS = []
RESULTS = [COLLECTED, "<run>/study/runs.nc", "<run>/study/surrogates.nc"]


rule sample:
    input:
        driver.outdated("sample"),
    output:
        "<run>/study/design.nc",
    log:
        "<run>/logs/study/sample.log",
    params:
        key=driver.key("sample"),
    localrule: True
    run:
        driver.execute("asvfi.jobs.study:sample", wildcards, input, output, params, threads, log)


rule gradients:
    input:
        driver.outdated("gradients"),
        design="<run>/study/design.nc",
    output:
        "<run>/study/runs.nc",
    log:
        "<run>/logs/study/gradients.log",
    params:
        key=driver.key("gradients"),
    threads: driver.threads("gradients")
    resources:
        **driver.resources("gradients"),
    run:
        driver.execute("asvfi.jobs.study:gradients", wildcards, input, output, params, threads, log)


rule subspace:
    input:
        driver.outdated("subspace"),
        runs="<run>/study/runs.nc",
    output:
        "<run>/study/subspace.nc",
    log:
        "<run>/logs/study/subspace.log",
    params:
        key=driver.key("subspace"),
    resources:
        **driver.resources("subspace"),
    run:
        driver.execute("asvfi.jobs.study:subspace", wildcards, input, output, params, threads, log)


rule fit:
    input:
        driver.outdated("fit"),
        runs="<run>/study/runs.nc",
        subspace="<run>/study/subspace.nc",
    output:
        "<run>/study/surrogates.nc",
    log:
        "<run>/logs/study/fit.log",
    params:
        key=driver.key("fit"),
    resources:
        **driver.resources("fit"),
    run:
        driver.execute("asvfi.jobs.study:fit", wildcards, input, output, params, threads, log)


rule errors:
    input:
        driver.outdated("errors"),
        runs="<run>/study/runs.nc",
        subspace="<run>/study/subspace.nc",
        surrogates="<run>/study/surrogates.nc",
    output:
        "<run>/study/errors.nc",
    log:
        "<run>/logs/study/errors.log",
    params:
        key=driver.key("errors"),
    resources:
        **driver.resources("errors"),
    run:
        driver.execute("asvfi.jobs.study:errors", wildcards, input, output, params, threads, log)


rule compare:
    input:
        driver.outdated("compare"),
        runs="<run>/study/runs.nc",
        subspace="<run>/study/subspace.nc",
    output:
        "<run>/study/comparison.nc",
    log:
        "<run>/logs/study/compare.log",
    params:
        key=driver.key("compare"),
    threads: driver.threads("compare")
    resources:
        **driver.resources("compare"),
    run:
        driver.execute("asvfi.jobs.study:compare", wildcards, input, output, params, threads, log)


rule collect:
    input:
        driver.outdated("collect"),
        runs="<run>/study/runs.nc",
        subspace="<run>/study/subspace.nc",
        errors="<run>/study/errors.nc",
        comparison="<run>/study/comparison.nc",
    output:
        COLLECTED,
    log:
        "<run>/logs/study/collect.log",
    params:
        key=driver.key("collect"),
    localrule: True
    run:
        driver.execute("asvfi.jobs.study:collect", wildcards, input, output, params, threads, log)
