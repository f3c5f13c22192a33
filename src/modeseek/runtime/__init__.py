"""How compiled code is built and run: the jit decorator, vectors, threads and progress."""
