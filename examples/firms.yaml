# 128 firms that face one demand curve.
name: firms
model: firms.py:model
sectors: 128
