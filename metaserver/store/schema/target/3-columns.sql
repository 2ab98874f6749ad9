-- Some rows of a very large pool's matrix, against the models of its sample. `columns` holds their positions as
-- little-endian int32 and `pairs` the values as float32, row by row. Each ends in a CRC-32.
CREATE TABLE column_blocks (
    measure TEXT NOT NULL,
    version TEXT NOT NULL,
    region TEXT NOT NULL,
    first_row INTEGER NOT NULL,
    stop_row INTEGER NOT NULL,
    columns BLOB NOT NULL,
    pairs BLOB NOT NULL
);
CREATE INDEX column_blocks_by_measure ON column_blocks (measure, version, region);
