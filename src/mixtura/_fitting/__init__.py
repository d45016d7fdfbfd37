"""From rows to a fitted mixture: one loop, and the strategies that call it."""
