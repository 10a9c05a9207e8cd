"""Machine code for losses over classes."""
