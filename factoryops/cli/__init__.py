def main() -> None:
    # Imported late, so that importing one command does not load them all.
    from factoryops.cli.app import app

    app(prog_name="factoryops")
