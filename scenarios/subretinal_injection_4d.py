"""The same injection, guided by full OCT cubes at 15 Hz."""

from dataclasses import replace

from simbench import Scenario

scenario = replace(Scenario.load("subretinal-injection"), rig="sim-4d")
