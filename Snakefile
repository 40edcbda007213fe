"""Run with `asvfi run CONFIG.yaml`, or in a checkout with `snakemake --cores N --configfile CONFIG.yaml`."""

from asvfi.runner.driver import Driver

driver = Driver.attach(workflow)


# Every path in the rules is relative to the run's folder, and Snakemake keeps its records there too.
workdir: driver.config.folder


onstart:
    driver.check_submission()


rule all:
    input:
        driver.outputs if Driver.requested else ".snakemake/asvfi/accepted",
    localrule: True


include: "workflow/rules/study.smk" if driver.config.study else "workflow/rules/model.smk"
include: "workflow/rules/report.smk"


# Gives plain `snakemake` the closing table and the exit status that `asvfi run` has.
rule accept:
    input:
        driver.outputs,
    output:
        touch(".snakemake/asvfi/accepted"),
    localrule: True
    retries: 0
    run:
        if not driver.summarise().accepted:
            raise WorkflowError("a case has no acceptable result; see the table above")
