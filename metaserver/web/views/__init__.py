"""What pages, API and reports show, worked out once for all three. Nothing here needs aiohttp."""
