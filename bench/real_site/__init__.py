"""Sites whose pages take milliseconds, beside the best setting of each peer."""
