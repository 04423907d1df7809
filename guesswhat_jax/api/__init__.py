"""Train, evaluate, load and experiment: the only code that joins the data to the models."""
