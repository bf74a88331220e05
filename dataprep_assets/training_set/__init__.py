"""Examples are filtered, split, mixed, shuffled and published as a build."""
