"""The SPIEL paper's transformer over regions and words, and the heads on it."""
