"""Rules, with their logs and backfills."""
