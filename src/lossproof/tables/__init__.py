"""People's own tables: reading them, turning columns into a design matrix, and the model file."""
