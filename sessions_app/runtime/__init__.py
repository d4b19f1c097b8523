"""What runs on a worker's event loop: producers, readers and the upkeep around them."""
