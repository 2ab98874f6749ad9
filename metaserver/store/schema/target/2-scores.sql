-- Models that made a plugin fail, and are not shown to that version of it again.
ALTER TABLE culprits RENAME TO failed_models;

-- A row for each measure of a quality score. If the score has parameters, its `version` ends in their JSON.
ALTER TABLE qualities RENAME TO qualities_1;
CREATE TABLE qualities (
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    position INTEGER NOT NULL,
    measure TEXT NOT NULL,
    value REAL,  -- NULL where it does not apply
    per_residue BLOB,  -- these two as little-endian float32, then a CRC-32
    per_chain_pair BLOB,
    PRIMARY KEY (name, version, position, measure)
);
INSERT INTO qualities SELECT name, version, position, name, value, NULL, NULL FROM qualities_1;
DROP TABLE qualities_1;

-- From here on, infinity in `blocks` marks the pairs of a revised model that are to be computed again.
