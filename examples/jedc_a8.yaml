# Six countries that differ in tastes and technology, without shocks.
name: jedc_a8
model: jedc_a8.py:model
sectors: 6
