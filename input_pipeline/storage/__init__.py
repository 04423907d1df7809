"""How bytes are read, written and copied, on a disk or in a bucket."""
