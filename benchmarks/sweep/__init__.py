"""Every operator on random shapes, at each instruction set, on one thread and on two."""
