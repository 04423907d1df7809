"""On PYTHONPATH, this hides what a GPU image that has only JAX would lack."""

import sys

sys.modules.update(dict.fromkeys(("tensorflow", "tensorflow_datasets", "gcsfs", "google_crc32c")))
