"""Programs, and the threads and memory that run them."""
