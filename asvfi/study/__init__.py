"""Studies of any function or table of runs: sources of samples, and what is measured on them."""

USERS_THREADS = "ASVFI_USERS_THREADS"
"""The variable in which a worker, which has one thread, is told the thread settings that the user made, as JSON."""
