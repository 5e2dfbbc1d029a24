"""From declared flags and a command line to frozen settings."""
