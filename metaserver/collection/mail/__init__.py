"""Mail for partners and organisers alike: sending it, fetching it, and telling whose it is."""
