-- From format 1 to format 2. Rows of events, requests and the catalog stay as they are, since each
-- value tells which format it has.

-- Every transaction begins by reading this table, so this statement's lock waits for those of older
-- replicas and holds back their next ones, which then find the new format and write nothing.
-- The key is for logical replication: a published table without one cannot be updated.
ALTER TABLE tollhook_store ADD COLUMN only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row);

ALTER TABLE tollhook_events RENAME facts TO metadata;

-- Claims go by when an event happened, where they went by when its delivery was due.
DROP INDEX tollhook_queue_ready, tollhook_queue_aside, tollhook_queue_parked;
ALTER TABLE tollhook_queue
    -- What it waits for: 0 its first attempt, 1 an immediate retry, 2 a scheduled retry.
    ALTER tried TYPE smallint USING CASE WHEN tried THEN 2 WHEN turn = 0 THEN 0 ELSE 1 END,
    -- The new place 4 is for rows that are not due. Claims move each ready row to where it belongs.
    ALTER place TYPE smallint USING CASE WHEN place = 3 THEN 3 ELSE 0 END;
ALTER TABLE tollhook_queue RENAME tried TO wait;
ALTER TABLE tollhook_queue RENAME turn TO generation;
-- Each query of the queue can use only one index without sorting.
CREATE INDEX tollhook_queue_ready ON tollhook_queue (lane, happened, serial) WHERE place = 0;
CREATE INDEX tollhook_queue_aside ON tollhook_queue (lane, place, due) WHERE place >= 2;
CREATE INDEX tollhook_queue_parked ON tollhook_queue (chain, happened, slot) WHERE place IN (1, 2);
CREATE INDEX tollhook_queue_untried ON tollhook_queue (lane, due, serial) WHERE place <> 3 AND wait = 0;
CREATE INDEX tollhook_queue_tried ON tollhook_queue (lane, due, serial) WHERE place <> 3 AND wait <> 0;

-- The transaction that put a row in its place, by which replicas find what is new since they last looked.
ALTER TABLE tollhook_queue ADD COLUMN written xid8 NOT NULL DEFAULT pg_current_xact_id();
CREATE INDEX tollhook_queue_written ON tollhook_queue (lane, written);

-- Each second has its own tallies. While an old snapshot is held, an update visits every former version of its row.
-- Second 0 has the sums of those that are long past.
ALTER TABLE tollhook_tallies
    ADD COLUMN second bigint NOT NULL DEFAULT 1,
    DROP CONSTRAINT tollhook_tallies_pkey,
    ADD PRIMARY KEY (second, backend, lane, state);
