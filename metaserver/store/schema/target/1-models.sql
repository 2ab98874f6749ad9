-- The target's `record`, the `subunits` that its models are mapped onto (both JSON) and that `mapping`'s token.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- Everything received that looked like a model, usable or not. Rows are never deleted.
CREATE TABLE predictions (
    id INTEGER PRIMARY KEY,
    server TEXT NOT NULL,
    path TEXT NOT NULL,
    details TEXT NOT NULL,  -- JSON: name, order, self-reported scores
    digest TEXT NOT NULL,  -- SHA-256 of the text
    received TEXT NOT NULL,
    excluded INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX predictions_by_origin ON predictions (server, path);
CREATE TABLE texts (prediction INTEGER PRIMARY KEY REFERENCES predictions, zstd BLOB NOT NULL);

-- Predictions mapped onto the target. `position` is the model's row in every similarity matrix.
CREATE TABLE models (
    position INTEGER PRIMARY KEY,
    prediction INTEGER NOT NULL REFERENCES predictions,
    details TEXT NOT NULL,  -- JSON: chain ids, copies, notes
    residues BLOB NOT NULL  -- packed records, then their CRC-32
);

CREATE TABLE receipts (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    server TEXT NOT NULL,
    path TEXT NOT NULL,
    status TEXT NOT NULL,
    detail TEXT NOT NULL,
    UNIQUE (server, path, status, detail)
);

-- Other files of the target, such as its native structure.
CREATE TABLE attachments (name TEXT PRIMARY KEY, path TEXT NOT NULL, zstd BLOB NOT NULL);

CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    method TEXT NOT NULL,
    models INTEGER NOT NULL,
    leaders TEXT NOT NULL  -- JSON: [prediction id, score], best first
);
