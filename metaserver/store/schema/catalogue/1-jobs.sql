-- One row for each target at each partner, and one for each partner. `record` and `health` are JSON.
CREATE TABLE jobs (target TEXT NOT NULL, partner TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (target, partner));
CREATE TABLE partners (name TEXT PRIMARY KEY, health TEXT NOT NULL);

-- Mail that has come for a job and that its partner has yet to read.
CREATE TABLE job_mails (id INTEGER PRIMARY KEY AUTOINCREMENT, token TEXT NOT NULL, content BLOB NOT NULL);
CREATE TABLE mailbox (id INTEGER PRIMARY KEY CHECK (id = 1), mailbox TEXT NOT NULL, uid INTEGER NOT NULL);
