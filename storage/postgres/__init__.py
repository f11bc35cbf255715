"""The PostgreSQL engine. It is imported only for a URL, since it needs an extra."""
