"""Files and wire messages, to and from the API's types."""
