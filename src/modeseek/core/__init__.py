"""What the applications share: kernels, geometry, neighbour search, climbing and merging."""
