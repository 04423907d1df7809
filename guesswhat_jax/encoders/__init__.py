"""The dialogue encoders of the stand-alone guesser. `encoder.py` says what an encoder is."""
