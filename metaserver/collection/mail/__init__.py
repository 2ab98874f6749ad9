"""Reading the mailbox, and telling whose each mail is."""
