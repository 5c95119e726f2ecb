"""Pure maths, and the means to compile it, that any package may import."""
