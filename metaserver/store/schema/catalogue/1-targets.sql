-- An index of the target files, so that listing a season opens none of them. Both columns are JSON.
CREATE TABLE targets (id TEXT PRIMARY KEY, record TEXT NOT NULL, summary TEXT);
