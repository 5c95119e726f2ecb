"""A robot arm from a URDF, simulated by PyBullet. Importing this package does not load PyBullet."""
