"""All that knows Dask: images in tiles, and points in partitions."""
