-- What each partner has delivered. It is here, so that a file from a backup tells what it lacks.
CREATE TABLE collected (
    partner TEXT NOT NULL,
    item TEXT NOT NULL,  -- a path in a feed, or the id of one delivery
    version TEXT NOT NULL,  -- as the feed gave it
    PRIMARY KEY (partner, item)
);
