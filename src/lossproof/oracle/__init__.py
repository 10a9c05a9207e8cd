"""The formula as written, in ball arithmetic."""
