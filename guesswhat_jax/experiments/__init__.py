"""Many runs at once: the stages of a study, with their data and evaluations."""
