"""The defaults for finding objects in photographs, which commands and experiments share."""

DETECTOR = "facebook/detr-resnet-50"
DETECTOR_SIZE = 800  # Of a photograph's shorter side, as DETR was evaluated.
MIN_SCORE = 0.8
