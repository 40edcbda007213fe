# Nordhaus's DICE-2016R. The path in simulation.nc holds the social cost of carbon, in dollars a tonne of CO2.
name: dice
model: dice
sectors: 1
simulation: {paths: 1}
