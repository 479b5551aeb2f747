"""The layout of drizzle-kit 1.0: a folder for each migration, and no journal."""
