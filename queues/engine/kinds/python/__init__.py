"""What Django and Alembic share: migrations that are Python files, and name their own parents."""
