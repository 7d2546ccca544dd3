"""The program behind tools/soak."""
