# A firm that sells capital at a loss: a kink in the reward.
name: resale
model: resale.py:model
sectors: 1
