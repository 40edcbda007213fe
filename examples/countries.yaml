# 200 countries without shocks.
name: countries
model: countries.py:model
sectors: 200
parameters:
  sigma: 0.0
