"""The end of every run: two groups of figures side by side, then the page. `report()` marks what `--report` shows."""

SOURCES = {
    "collected": "study.nc" if driver.config.study else "errors.nc",
    "effects": [output for output in driver.outputs if output.endswith("/effects.nc")],
}


rule figures:
    input:
        **SOURCES,
    output:
        report(directory("figures/{group}"), patterns=["{name}.png"], category="Figures", subcategory="{group}"),
    log:
        "logs/figures/{group}.log",
    params:
        key=driver.key("figures"),
    localrule: True
    run:
        driver.execute(rule, wildcards, input, log)


rule report:
    input:
        **SOURCES,
        figures=[output for output in driver.outputs if output.startswith("figures/")],
    output:
        report("report.html", category="Report"),
        report("summary.csv", category="Report"),
        report("summary.tex", category="Report"),
    log:
        "logs/report.log",
    params:
        key=driver.key("report"),
    localrule: True
    run:
        driver.execute(rule, wildcards, input, log)
