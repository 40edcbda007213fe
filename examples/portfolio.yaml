# Consumption and three risky assets.
name: portfolio
model: portfolio.py:model
sectors: 1
