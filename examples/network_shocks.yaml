# The 37 sectors of the US network, each with its own shock.
name: network_shocks
model: network
