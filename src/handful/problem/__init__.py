"""What is asked for: the frozen `Problem`, how arguments become one, and the `Options` with their rules."""
