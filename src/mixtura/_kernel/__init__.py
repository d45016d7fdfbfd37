"""Compiled code. It depends on arrays alone and knows nothing of the layers above."""
