"""Flax NNX modules, and the one place that lays out a token sequence.

Shapes: E members, B batch, T sequence, R regions, C candidates, N turns, L question tokens,
D width, V vocabulary.
"""
