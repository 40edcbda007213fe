# A business cycle with Epstein-Zin preferences and stochastic volatility.
name: recursive
model: recursive.py:model
sectors: 1
