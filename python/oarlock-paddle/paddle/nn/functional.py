"""Programs import this with their training code."""
