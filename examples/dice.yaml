# The built-in DICE-2016R.
name: dice
model: dice
sectors: 1
