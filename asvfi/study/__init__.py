"""Studies of any function or table of runs: sources of samples, and what is measured on them."""
