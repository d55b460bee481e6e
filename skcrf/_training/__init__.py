"""Weight layouts and objectives: the one place where weights meet inference."""
