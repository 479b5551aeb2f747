from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def in_threads(*calls):
    """Run them at once, each on a database connection of its own."""

    def run(call):
        try:
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
