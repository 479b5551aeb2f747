"""The two sweeps. Each has its rules, which do no I/O, apart from the code that acts on them."""
