"""Writes programs out as source, each target by a table of spellings and a template."""
