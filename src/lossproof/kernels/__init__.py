"""The catalogue's generated modules. Never edit them by hand."""
