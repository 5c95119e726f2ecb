"""Clock, rig, supervisor, runner, record and scoring."""
