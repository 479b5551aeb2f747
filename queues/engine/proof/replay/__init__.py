"""The program that runs untrusted SQL. It starts inside the sandbox, with a database of its own."""
