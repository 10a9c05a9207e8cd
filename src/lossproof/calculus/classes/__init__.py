"""The same steps for a loss over a symbolic number of classes."""
