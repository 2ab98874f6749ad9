-- When the season was taken over from format 1, which skipped nucleic acids. A new season has no row.
CREATE TABLE upgrade (at TEXT NOT NULL);
INSERT INTO upgrade SELECT strftime('%Y-%m-%dT%H:%M:%fZ') FROM pragma_user_version WHERE user_version = 1;
