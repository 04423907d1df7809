"""The command line, thin over the API. Heavy imports wait until a command needs them."""
