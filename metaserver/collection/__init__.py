"""Collects models from partners: schedules, job states, feeds, the mailbox and CASP's target list."""
