# The first 8 sectors of the US network, with their shares scaled to add up, and no shocks.
# For the tables' source and notice, see asvfi/models/us_network.
name: network_small
model: network
parameters:
  consumption_share: tables/network_small.csv
  capital_share: tables/network_small.csv
  value_added_share: tables/network_small.csv
  delta: tables/network_small.csv
  rho: tables/network_small.csv
  sigma: tables/network_small.csv
  materials_table: tables/network_small_materials.csv
  investment_table: tables/network_small_investment.csv
  shock_scale: 0.0
