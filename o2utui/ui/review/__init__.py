"""Looking at images and deciding on their labels, one key each."""
