"""`overlap`: which branches will collide, before any is submitted."""
