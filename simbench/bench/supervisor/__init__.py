"""The only path from a controller to a robot, simulated or real."""
