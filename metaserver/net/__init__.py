"""HTTP and mail, for whatever part of the daemon reaches the outside."""
