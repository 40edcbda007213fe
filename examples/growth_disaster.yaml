# 100 sectors with a common disaster and Epstein-Zin preferences.
name: growth_disaster
model: growth_disaster.py:model
sectors: 100
