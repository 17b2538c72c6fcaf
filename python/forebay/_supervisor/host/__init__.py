"""What the machine expects of a service: its user, a pid file, and word to systemd."""
