"""The coordinator's database: SQLite or PostgreSQL."""
