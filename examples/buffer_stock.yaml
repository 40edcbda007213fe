# Saving under income risk, with no borrowing.
name: buffer_stock
model: buffer_stock.py:model
sectors: 1
