"""Examples in and out of files: CSV, TSV and JSON Lines."""
