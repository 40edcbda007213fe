# Growth from a given start, with no ranges.
name: catch_up
model: catch_up.py:model
sectors: 1
