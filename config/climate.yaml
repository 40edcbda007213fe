# Five invented regions under one atmosphere. See docs/networks.md.
name: climate
model: climate
parameters:
  productivity: tables/regions.csv
  damage: tables/regions.csv
  intensity: tables/regions.csv
simulation: {burn_in: 0, paths: 1}
