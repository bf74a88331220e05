"""Selection: the examples that a build holds, their splits and their order."""
