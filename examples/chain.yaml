# Growth with a Markov chain, log utility and full depreciation.
name: chain
model: chain.py:model
sectors: 1
