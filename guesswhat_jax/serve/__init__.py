"""The play page, on which a person plays with the agents."""
