"""Finding, fingerprinting and reading source files."""
