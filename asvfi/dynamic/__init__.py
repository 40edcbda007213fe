"""Value-function iteration: state design, Bellman step, iteration, accuracy and simulation."""
