# Every combination of sectors, method, scenario and seed is one case. errors.nc has a dimension for each.
name: sweep
sectors: [2, 10]
method: [lifted, linear] # Beside lifted, linear is a comparison and cannot fail the run.
seed: [0, 1]
parameters: {sigma: 0.01}
scenarios: # Each changes the parameters above.
  baseline: {}
  impatient: {beta: 0.9}
