"""Collects models from partners: schedules, job states, back-off, and the way out by HTTP and mail."""
