# 200 countries with their own shocks and a world shock.
name: countries_shocks
model: countries.py:model
sectors: 200
