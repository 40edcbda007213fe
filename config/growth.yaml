# The default experiment, which `make run` solves. All keys: docs/configuration.md
name: growth
model: growth
sectors: [2, 10, 100]
