"""How a run starts or resumes, whichever stage it is of."""
