# Growth with a Markov chain and durable capital.
name: chain_durable
model: chain.py:model
sectors: 1
parameters:
  delta: 0.1
  gamma: 3.0
