-- Rows that could not be read at a start, moved out of their table. `content` is the value as it was found.
CREATE TABLE unreadable_rows (id INTEGER PRIMARY KEY, source TEXT NOT NULL, name TEXT NOT NULL, content BLOB);
