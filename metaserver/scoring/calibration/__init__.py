"""What earlier targets taught: the meaning of scores, and servers' track records."""
