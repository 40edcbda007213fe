# The 37 sectors of the US network, without shocks.
name: network
model: network
parameters:
  shock_scale: 0.0
