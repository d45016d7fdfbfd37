"""Figures. Each public function builds a `Scene` and hands it to a function that draws."""
