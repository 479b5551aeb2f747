"""Read each lock file as entries, and write entries as a file that its tool will start from."""
