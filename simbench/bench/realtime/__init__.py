"""Runs a rig that has real devices, against the wall clock, in separate processes.

servo        the robot's driver and the supervisor; it waits for nothing else
controller   a needle's, one step at a time; Micron's runs in the servo
perception   one frame at a time, for the bench
bench        the caller's own: the imager, the record, the score and the live view
"""
