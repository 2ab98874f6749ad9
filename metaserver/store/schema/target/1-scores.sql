-- Pieces of the lower triangle of a similarity matrix, as little-endian float32, row by row, then a CRC-32.
-- A pair in no block is missing; NaN is a value that does not apply or whose model is in `culprits`.
CREATE TABLE blocks (
    measure TEXT NOT NULL,
    version TEXT NOT NULL,
    region TEXT NOT NULL,
    first_row INTEGER NOT NULL,
    stop_row INTEGER NOT NULL,
    tile INTEGER NOT NULL,
    pairs BLOB NOT NULL,
    UNIQUE (measure, version, region, first_row, tile)
);

CREATE TABLE qualities (
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    position INTEGER NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (name, version, position)
);

-- Models that made a plugin fail, and are not shown to that version of it again.
CREATE TABLE culprits (
    plugin TEXT NOT NULL,
    version TEXT NOT NULL,
    position INTEGER NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (plugin, version, position)
);
