"""The driver of a run: it plans the jobs, and gives each one that Snakemake starts to a worker."""
