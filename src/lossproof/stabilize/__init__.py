"""Forms of a formula that survive float64, and the regions where each is used."""
