# A firm that sells capital at a loss: purchases and sales as two controls.
name: resale_split
model: resale.py:split
sectors: 1
