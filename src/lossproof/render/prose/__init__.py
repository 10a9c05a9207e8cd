"""Evidence and established facts, as sections that a reader can follow."""
