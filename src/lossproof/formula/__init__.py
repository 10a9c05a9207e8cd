"""Reading formulas: syntax, domains, atoms and the catalogue."""
