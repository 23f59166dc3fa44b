"""The SQL catalog: its schema, and the queries on each table."""
