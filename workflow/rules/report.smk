"""The end of every run: two groups of figures side by side, then the page. `report()` marks what `--report` shows."""

GROUPS = ["results", "diagnostics"]
PAGE = ["<run>/report.html", "<run>/summary.csv", "<run>/summary.tex"]


# The folder is no output, since Snakemake would empty it, and users keep figures of their own there.
rule figures:
    input:
        driver.outdated("figures"),
        SIMULATIONS,
        collected=COLLECTED,
        errors=CASE_ERRORS,
        effects=EFFECTS,
    output:
        "<run>/figures/{group}/captions.json",
    log:
        "<run>/logs/figures/{group}.log",
    params:
        key=driver.key("figures"),
    localrule: True
    run:
        driver.execute("asvfi.jobs.report:figures", wildcards, input, output, params, threads, log)


rule report:
    input:
        driver.outdated("report"),
        [
            ancient(report(str(folder), patterns=["{name}.png"], category="Figures", subcategory=group))
            for group in GROUPS
            if (folder := driver.prefix / "figures" / group).is_dir()
        ],
        CALIBRATIONS if driver.config.calibration else [],
        collected=COLLECTED,
        effects=EFFECTS,
        captions=[f"<run>/figures/{group}/captions.json" for group in GROUPS],
    output:
        [report(path, category="Report") for path in PAGE],
    log:
        "<run>/logs/report.log",
    params:
        key=driver.key("report"),
    localrule: True
    run:
        driver.execute("asvfi.jobs.report:report", wildcards, input, output, params, threads, log)
