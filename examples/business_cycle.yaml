# A one-sector real business cycle with labour.
name: business_cycle
model: business_cycle.py:model
sectors: 1
