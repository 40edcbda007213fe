"""What is read from a solution: simulations and the effects of uncertain parameters."""

EFFECTS = [f"<run>/{case}/effects.nc" for case in CASES if driver.config.quantity]
SIMULATIONS = [f"<run>/{case}/simulation.nc" for case in CASES if driver.config.simulation]
RESULTS += [*EFFECTS, *SIMULATIONS]


rule simulate:
    input:
        driver.outdated("simulate"),
        verdict="<run>/{case}/verdict.nc",
    output:
        "<run>/{case}/simulation.nc",
    log:
        "<run>/logs/{case}/simulate.log",
    params:
        key=driver.key("simulate"),
    resources:
        **driver.resources("simulate"),
    run:
        driver.execute("asvfi.jobs.analysis:simulate", wildcards, input, output, params, threads, log)


rule effects:
    input:
        driver.outdated("effects"),
        verdict="<run>/{case}/verdict.nc",
    output:
        "<run>/{case}/effects.nc",
    log:
        "<run>/logs/{case}/effects.log",
    params:
        key=driver.key("effects"),
    resources:
        **driver.resources("effects"),
    run:
        driver.execute("asvfi.jobs.analysis:effects", wildcards, input, output, params, threads, log)
