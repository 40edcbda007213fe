# A study of a built-in test function: x2 x3 exp(c . x), which has three active directions among ten inputs.
name: study
study:
  function: three_directions # or my_function.py:name; docs/studies.md lists the rest
  budget: smoke # smoke, teaching or production
