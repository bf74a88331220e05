"""Source files: their listing, their hashes and their readers."""
