# Growth with rare disasters.
name: disaster_jump
model: disaster_jump.py:model
sectors: 1
