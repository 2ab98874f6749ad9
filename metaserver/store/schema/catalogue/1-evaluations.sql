-- Each evaluated target's scores beside its truth, as JSON, so that a season's figures open no target file.
CREATE TABLE evaluations (target TEXT PRIMARY KEY, outcome TEXT NOT NULL);
