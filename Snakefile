"""Run with `asvfi run CONFIG.yaml`, or in a checkout with `snakemake --cores N --configfile CONFIG.yaml`."""

from asvfi.jobs.driver import Driver

driver = Driver.of(workflow)

if driver.workdir:

    workdir: driver.workdir


pathvars:
    run=str(driver.prefix),


onstart:
    driver.start()


include: "workflow/rules/study.smk" if driver.config.study else "workflow/rules/model.smk"
include: "workflow/rules/report.smk"


rule all:
    input:
        RESULTS,
        PAGE,
    localrule: True


# Gives plain `snakemake` the closing table and the exit status that `asvfi run` has.
rule accept:
    input:
        rules.all.input,
    output:
        touch("<run>/.asvfi/accepted"),
    log:
        "<run>/logs/accept.log",
    default_target: True
    localrule: True
    retries: 0
    run:
        if not driver.summarise().accepted:
            raise WorkflowError("a case has no acceptable result; see the table above")
