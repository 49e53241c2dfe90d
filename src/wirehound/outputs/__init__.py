"""Where results go: files, the terminal and other programs."""
