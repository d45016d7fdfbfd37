"""What each column of a table holds, and how its cells become the numbers that a model takes."""
