# 128 firms, each with a two-state revenue shifter.
name: firms_chain
model: firms.py:with_chain
sectors: 128
