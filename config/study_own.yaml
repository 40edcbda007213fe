# A study of your own function. Its runs are spread over the ranks, and gradients come from the best surrogate.
name: cantilever
study:
  function: study_function.py:cantilever
  inputs:
    load: {distribution: gamma, shape: 100, scale: 10}
    length: {distribution: normal, mean: 2.0, sd: 0.05}
    width: {distribution: uniform, low: 0.04, high: 0.06}
    height: {distribution: beta, a: 2, b: 2, low: 0.08, high: 0.12}
    stiffness: {distribution: loguniform, low: 7.0e+10, high: 2.1e+11}
  outputs: [deflection, stress]
  samples: 100
  test_samples: 200
  seconds_per_run: 1e-4
