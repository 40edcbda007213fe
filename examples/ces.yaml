# 16 unlike goods in a CES bundle. The table gives their number and names.
name: ces
model: ces.py:model
parameters:
  alpha: tables/ces.csv
  delta: tables/ces.csv
  taste: tables/ces.csv
