"""From a model to a candidate solution: the start, the training states, policy iteration and checkpoints."""
