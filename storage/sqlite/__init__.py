"""The SQLite engine: the file, its transactions and its search index."""
