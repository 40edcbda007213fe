# Used by `asvfi run --slurm`. Ranks, nodes, partition and account come from the config's `cluster` section.
executor: slurm
jobs: 100
retries: 2 # A cancelled or pre-empted job is submitted again, and resumes from its restart file.
latency-wait: 60
slurm-status-command: squeue # sacct never sees a job end on a cluster without accounting.
slurm-init-seconds-before-status-checks: 1
seconds-between-status-checks: 2
