# Growth with rare disasters, as a discrete shock.
name: disaster
model: disaster.py:model
sectors: 1
