# A production network from a user's own tables, here of four invented sectors. See docs/networks.md.
name: network_own
model: network
parameters:
  consumption_share: tables/sectors.csv
  capital_share: tables/sectors.csv
  value_added_share: tables/sectors.csv
  delta: {file: tables/sectors.csv, column: depreciation}
  rho: 0.7
  sigma: tables/sectors.csv
  materials_table: tables/materials.csv
  investment_table: tables/investment.csv
simulation: {paths: 4, periods: 100, burn_in: 50}
