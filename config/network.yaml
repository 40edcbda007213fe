# The 37-sector US production network. For tables of your own, see network_own.yaml and docs/networks.md.
name: network
model: network
simulation: {paths: 4, periods: 100, burn_in: 50}
