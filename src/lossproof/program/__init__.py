"""Floating-point programs: the graph, its operations, and passes from graph to graph."""
