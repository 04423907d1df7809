"""Trained runs as players, who take games in words."""
