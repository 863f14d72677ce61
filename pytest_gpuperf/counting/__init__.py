"""The work of one call: its operators, its Python, and the lines of the project that start them."""
