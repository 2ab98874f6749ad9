-- Every `record` is JSON.
CREATE TABLE queries (id TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE alerts (id TEXT PRIMARY KEY, record TEXT NOT NULL);

-- The outbox: what is to be sent and what has been, each with its content exactly as it goes out.
CREATE TABLE letters (id TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE letter_contents (id TEXT PRIMARY KEY REFERENCES letters, zstd BLOB NOT NULL);
