# Saving over a life of 60 periods.
name: life_cycle
model: life_cycle.py:model
sectors: 1
