# One solve for every value of gamma, and how aggregate production in a poor economy depends on it.
name: uncertain
sectors: 10
uncertain:
  gamma: {low: 0.5, high: 5}
quantity:
  expression: production
  at: {capital: 0.3}
