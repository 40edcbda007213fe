"""One maximisation: the Lagrangian, its KKT system, the bounds and the expectations."""
