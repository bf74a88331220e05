"""Refreshes: the runs that the daemon starts by itself, and the faults that stop them."""
