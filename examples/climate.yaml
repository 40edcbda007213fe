# The built-in climate model, with 12 unlike regions.
name: climate
model: climate
parameters:
  productivity: tables/climate.csv
  damage: tables/climate.csv
  intensity: tables/climate.csv
