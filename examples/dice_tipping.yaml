# DICE with a tipping point and Epstein-Zin preferences.
name: dice_tipping
model: dice_tipping.py:model
sectors: 1
