"""Scripted questions for a listener, each with the chance of a Yes for every object."""
