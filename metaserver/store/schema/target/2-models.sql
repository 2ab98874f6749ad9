-- Predictors' files of scores and PAE, as received. Rows are never deleted.
CREATE TABLE score_files (
    id INTEGER PRIMARY KEY,
    sender TEXT,
    path TEXT NOT NULL,
    scores TEXT NOT NULL,  -- JSON: the few numbers that ranking reads
    digest TEXT NOT NULL,  -- SHA-256 of the content
    received TEXT NOT NULL,
    zstd BLOB NOT NULL  -- last, so that reading the other columns leaves it on disk
);

-- Each residue's place in the model's file, as little-endian int32, then a CRC-32. For the models of format 1
-- it is filled in when the target is first opened, which the fact `reader` then records.
ALTER TABLE models ADD COLUMN source_rows BLOB;

ALTER TABLE receipts ADD COLUMN duplicate_of TEXT;
UPDATE receipts SET duplicate_of = substr(detail, 9)
WHERE status = 'duplicate' AND detail LIKE 'repeats %' AND detail != 'repeats one of the ranked models';

-- The server of a prediction from format 1 stays as it is, and so do the scores whose files weren't kept.
UPDATE predictions SET details = json_object(
    'name', json_extract(details, '$.name'),
    'order', json_extract(details, '$.order'),
    'confidence_unit', json_extract(details, '$.confidence_unit'),
    'reported', json_object(
        'ranking_score', json_extract(details, '$.self_score'),
        'iptm', json_extract(details, '$.interface_score')
    ),
    'facts', json_object(
        'file', path,
        'sender', server,
        'stated_order', json_extract(details, '$.order'),
        'stated_score', json_extract(details, '$.self_score'),
        'stated_iptm', json_extract(details, '$.interface_score'),
        'stated_unit', nullif(json_extract(details, '$.confidence_unit'), 'auto')
    )
) WHERE json_valid(details);
