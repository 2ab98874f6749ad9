"""What every part of the daemon runs on: threads, schedules, back-off and caches."""
