-- From format 1 to format 2. Rows of events, requests and the catalog stay as they are, since each
-- value tells which format it has.

-- Every transaction begins by reading this table, so this statement's lock waits for those of older
-- replicas and holds back their next ones, which then find the new format and write nothing.
-- The key is for logical replication: a published table without one cannot be updated.
ALTER TABLE tollhook_store ADD COLUMN only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row);

ALTER TABLE tollhook_events RENAME facts TO metadata;
