"""Pages and the JSON API, on aiohttp."""
