"""One module for each kind of thing that can be trained. `stage.py` says what a stage is."""
