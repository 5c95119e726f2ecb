"""A record as a scorecard, an HTML page and a JUnit file."""
