# Log utility and eight stocks.
name: stocks
model: stocks.py:model
sectors: 1
