# asvfi run config/slurm.yaml --slurm
name: large
sectors: [500, 2000]
cluster:
  ranks: 8 # of each parallel job
  nodes: 2
  # partition: compute
  # account: my-project
  # launcher: srun --mpi=pmix --kill-on-bad-exit=1 # for a site's Open MPI; see docs/clusters.md
