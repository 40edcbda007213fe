# A business cycle with habit in consumption.
name: habit
model: habit.py:model
sectors: 1
