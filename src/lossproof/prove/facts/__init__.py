"""Facts about a loss, each proved for its whole domain."""
