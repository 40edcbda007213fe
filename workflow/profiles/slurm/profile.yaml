# Used by `asvfi run --slurm`. Ranks, nodes, partition and account come from the config's `cluster` section.
executor: slurm
jobs: 100
retries: 2 # A cancelled or pre-empted job is submitted again, and resumes from its restart file.
latency-wait: 60
slurm-status-command: squeue
seconds-between-status-checks: 10 # Only to learn of a job that ends early: finished work shows in the run's folder.
