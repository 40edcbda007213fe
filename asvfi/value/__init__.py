"""The value function: one-dimensional bases, features, the prior and the regression."""
