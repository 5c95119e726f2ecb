"""Many episodes: where they run, what is kept of them, and what they show."""
