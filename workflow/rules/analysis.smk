"""What is read from a solution: simulations, the effects of uncertain parameters, and their calibration."""

EFFECTS = [f"<run>/{case}/effects.nc" for case in CASES if driver.config.quantity]
SIMULATIONS = [f"<run>/{case}/simulation.nc" for case in CASES if driver.config.simulation]
CALIBRATIONS = [f"<run>/{case}/calibration.nc" for case in CASES if driver.config.calibration]
RESULTS += [*EFFECTS, *SIMULATIONS, *CALIBRATIONS]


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


rule calibrate:
    input:
        driver.outdated("calibrate"),
        verdict="<run>/{case}/verdict.nc",
    output:
        "<run>/{case}/calibration.nc",
        "<run>/{case}/calibrated/solution.nc",
    log:
        "<run>/logs/{case}/calibrate.log",
    params:
        key=driver.key("calibrate"),
    resources:
        **driver.resources("calibrate"),
    run:
        driver.execute("asvfi.jobs.analysis:calibrate", wildcards, input, output, params, threads, log)
