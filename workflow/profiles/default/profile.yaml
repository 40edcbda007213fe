# Used by every run. Plain `snakemake` finds it through the link `profiles` beside the Snakefile.
force-use-threads: true # A job is handed to a warm worker, not to a new Snakemake process.
keep-going: true # The other cases finish when one fails.
nolock: true # The driver holds a lock of its own, which a kill releases.
rerun-incomplete: true
rerun-triggers: [mtime] # Settings and code count through the key that each output carries: see `Driver.outdated`.
scheduler: greedy
resources:
  memory_percent: 100 # Large jobs wait for each other rather than exhaust the machine.
