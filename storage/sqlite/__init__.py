"""What is particular to SQLite: the file, its transactions and its search index."""
