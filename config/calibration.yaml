# Risk aversion, depreciation and the size of the shocks, from three moments of a 10-sector economy.
name: calibration
sectors: 10
uncertain:
  gamma: {low: 1, high: 4}
  delta: {low: 0.04, high: 0.09}
  sigma: {low: 0.005, high: 0.02}
calibration:
  targets:
    investment rate: {expression: total(investment) / total(capital), value: 0.06, error: 0.001}
    output volatility: {expression: total(production), statistic: std, log: true, value: 0.0006, error: 0.00003}
    consumption smoothness:
      expression: total(consumption)
      statistic: relative_std
      reference: total(capital)
      log: true
      value: 0.42
      error: 0.01
