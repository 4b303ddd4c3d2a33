-- Format 1. Times are milliseconds since 1970 on tollhook's clock, except where a lease lapses.
-- Text from outside is kept as bytea or as a digest: `text` takes no NUL, and an index no long key.

CREATE TABLE tollhook_store (
    format integer NOT NULL,
    -- Rises with each change of the catalog.
    revision bigint NOT NULL,
    catalog bytea
);
INSERT INTO tollhook_store VALUES (0, 0, NULL);

CREATE SEQUENCE tollhook_serials;

-- `facts` and `progress` are the truth. The columns after them are derived, for the sake of queries.
CREATE TABLE tollhook_events (
    serial bigint PRIMARY KEY,
    salt bigint NOT NULL,
    route integer NOT NULL,
    has_request boolean NOT NULL,
    facts bytea NOT NULL,
    progress bytea NOT NULL,
    received bigint NOT NULL,
    changed bigint NOT NULL,
    finished bigint,
    -- A bit for each state that one of its deliveries is in.
    states integer NOT NULL,
    dead boolean NOT NULL
) WITH (fillfactor = 85);
CREATE INDEX tollhook_events_dead ON tollhook_events (serial) WHERE dead;
CREATE INDEX tollhook_events_finished ON tollhook_events (route, has_request, finished) WHERE finished IS NOT NULL;

-- Apart from the events, so that an attempt does not rewrite the body. Compressing a request that
-- fits a page would cost more than the rest of its insert.
CREATE TABLE tollhook_requests (
    serial bigint PRIMARY KEY,
    request bytea NOT NULL
) WITH (toast_tuple_target = 8160);

-- Keys, aliases and references. An event takes the rank after the last one that it saw under a key
-- or an alias, so of two racing duplicates only one can commit.
CREATE TABLE tollhook_names (
    digest bytea NOT NULL,
    route integer NOT NULL,
    kind smallint NOT NULL,
    rank bigint NOT NULL,
    serial bigint NOT NULL,
    PRIMARY KEY (digest, route, kind, rank)
);

-- A row for each delivery that is pending or leased.
CREATE TABLE tollhook_queue (
    -- The lane, a zero byte and the serial. Of a key in two columns, the planner may use only the first.
    slot bytea PRIMARY KEY,
    lane text COLLATE "C" NOT NULL,
    serial bigint NOT NULL,
    -- Shared by the deliveries of one reference in one lane.
    chain bigint,
    happened bigint NOT NULL,
    due bigint NOT NULL,
    tried boolean NOT NULL,
    turn bigint NOT NULL,
    -- 0 ready, 1 parked, 2 parked only because the order is strict, 3 leased.
    place smallint NOT NULL,
    lapses timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0.01, vacuum_index_cleanup = on);
-- Each query of the queue can use only one of these without sorting.
CREATE INDEX tollhook_queue_ready ON tollhook_queue (lane, due, serial) WHERE place = 0;
CREATE INDEX tollhook_queue_aside ON tollhook_queue (lane, place, due) WHERE place IN (2, 3);
CREATE INDEX tollhook_queue_chain ON tollhook_queue (chain, happened, serial) WHERE chain IS NOT NULL;
CREATE INDEX tollhook_queue_parked ON tollhook_queue (chain, due) WHERE place IN (1, 2);

-- How many deliveries are in each state. Each connection adds to rows of its own, so none waits.
CREATE TABLE tollhook_tallies (
    backend integer NOT NULL,
    lane text COLLATE "C" NOT NULL,
    state integer NOT NULL,
    count bigint NOT NULL,
    PRIMARY KEY (backend, lane, state)
) WITH (fillfactor = 50);

CREATE TABLE tollhook_values (
    -- As much of the name as an index can hold.
    head bytea NOT NULL,
    digest bytea NOT NULL,
    name bytea NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (head, digest)
);
