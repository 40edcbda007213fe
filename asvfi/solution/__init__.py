"""What a user asks of a solution: policy, simulation, moments, effects, errors and the verdict."""
