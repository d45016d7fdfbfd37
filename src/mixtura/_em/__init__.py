"""The EM loop, its acceleration, and when it stops."""
