"""The measurements behind `simbench bench`."""
