"""Pure functions of predictions. Scores are percentages, and intervals are 95%."""
