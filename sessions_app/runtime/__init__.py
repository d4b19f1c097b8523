"""What runs on a worker's event loop: runs, readers and the upkeep around them."""
