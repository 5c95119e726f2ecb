"""The distance paper's pipeline, stage by stage."""
