# Run with: asvfi run config.yaml
# Every key is optional. A rerun does only what a change makes necessary.

name: demo # Results go to results/demo/.
model: my_model.py:economy # Or a built-in one: growth, irbc, brock_mirman.
sectors: [2, 10] # One number or a list.
method: lifted # lifted, linear or full; one or a list.
seed: 0 # One number or a list.

parameters: # The model's own. Each is one number, or a list with one a sector.
  sigma: 0.01

# scenarios: # Named changes to the parameters, each solved in turn.
#   baseline: {}
#   impatient: {beta: 0.9}

# solver:
#   max_sweeps: 400 # Raise it and rerun, and the iteration continues where it stopped.

# accuracy:
#   limit: 1e-4 # A case with a larger mean Euler error is not published as a solution.

# simulation: {periods: 200} # Also write simulation.nc: paths, impulse responses and ergodic moments.

# cluster: # For asvfi run config.yaml --slurm
#   ranks: 8
#   partition: compute
