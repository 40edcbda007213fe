# A commodity whose stocks cannot be negative.
name: storage
model: storage.py:model
sectors: 1
