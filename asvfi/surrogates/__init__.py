"""Subspaces, Gaussian processes, polynomial chaos and sensitivity analysis. Knows no economics."""
