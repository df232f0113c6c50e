"""Pool stores: in memory, SQLite and PostgreSQL."""
