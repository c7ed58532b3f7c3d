"""Running Rolloutweb itself: set-up, the configuration file, keys, restores and uninstalling."""
