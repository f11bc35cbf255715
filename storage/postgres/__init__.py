"""What is particular to PostgreSQL. It is imported only for a URL, since it needs an extra."""
