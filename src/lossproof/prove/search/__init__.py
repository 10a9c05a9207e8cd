"""The search for evidence. Nothing here is trusted: `checker` confirms each verdict."""
