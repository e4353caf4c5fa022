"""`emotone serve`: predictions over HTTP, and streams over WebSockets."""
