"""Region and image features, in the layouts in which they are published."""
