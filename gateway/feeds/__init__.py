"""Where Plans come from."""
