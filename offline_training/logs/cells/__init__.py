"""What the cells of a column mean: numbers, categories, times or kinds of maintenance."""
