-- Format version 1. Every call is one statement, so a client that stalls never holds a lock, and
-- the functions' plans are cached without prepared statements, which a pooler would lose.
BEGIN ISOLATION LEVEL READ COMMITTED;
-- The first number of each advisory lock spells WDWM or WDWN, to keep clear of other programs'.
SELECT pg_advisory_xact_lock(1464096589, 0);
DO $install$ BEGIN
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'winddown' AND tablename = 'format') THEN
    RETURN;
END IF;
-- IF NOT EXISTS would need the right to create schemas even when an administrator has made this one.
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'winddown') THEN
    CREATE SCHEMA winddown;
END IF;

CREATE TABLE winddown.format (version bigint NOT NULL);
INSERT INTO winddown.format VALUES (1);

CREATE TABLE winddown.entries (
    directory text COLLATE "C",
    name text COLLATE "C",
    version bigint NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (directory, name)
) WITH (fillfactor = 80);
-- Large values arrive compressed.
ALTER TABLE winddown.entries ALTER value SET STORAGE EXTERNAL;

CREATE TABLE winddown.sessions (id text PRIMARY KEY, expires timestamptz NOT NULL) WITH (fillfactor = 50);

CREATE FUNCTION winddown.be_durable() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- Sequential scans are off because a plan made for the empty table would outlive its emptiness.
CREATE FUNCTION winddown.read(directories text[], names text[], OUT version bigint, OUT value bytea)
RETURNS SETOF record LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$ BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        SELECT e.version, e.value INTO version, value
        FROM winddown.entries e WHERE e.directory = directories[i] AND e.name = names[i];
        RETURN NEXT;
    END LOOP;
END $$;

-- Applies a group of transactions in order, each wholly or not at all. `sizes` and `hinted` have an
-- element for each transaction, and the other arrays one for each operation. A `versions` element
-- is the first version for a 'create', and otherwise the expected one, or null for any. The result
-- has each operation's version, which is null throughout a transaction that conflicted.
CREATE FUNCTION winddown.apply(
    sizes int[], hinted boolean[], kinds text[], directories text[], names text[], versions bigint[], contents bytea[]
) RETURNS bigint[] LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    results bigint[] := array_fill(NULL::bigint, ARRAY[cardinality(kinds)]);
    first int;
    last int := 0;
    current bigint;
BEGIN
    -- Row locks would not cover keys that do not exist yet. One order for all rules out deadlock.
    PERFORM pg_advisory_xact_lock(1464096590, hash)
    FROM (SELECT DISTINCT hashtext(d || '/' || n) AS hash FROM unnest(directories, names) k (d, n) ORDER BY 1) hashes;

    <<transactions>>
    FOR t IN 1 .. cardinality(sizes) LOOP
        first := last + 1;
        last := last + sizes[t];
        FOR i IN first .. last LOOP
            SELECT version INTO current FROM winddown.entries WHERE directory = directories[i] AND name = names[i];
            CONTINUE transactions WHEN CASE
                WHEN kinds[i] = 'create' THEN FOUND
                ELSE NOT FOUND OR current <> coalesce(versions[i], current)
            END;
        END LOOP;
        FOR i IN first .. last LOOP
            CASE kinds[i]
            WHEN 'create' THEN
                current := versions[i];
                INSERT INTO winddown.entries VALUES (directories[i], names[i], current, contents[i]);
            WHEN 'update' THEN
                UPDATE winddown.entries SET version = version + 1, value = contents[i]
                WHERE directory = directories[i] AND name = names[i] RETURNING version INTO STRICT current;
            WHEN 'delete' THEN
                DELETE FROM winddown.entries
                WHERE directory = directories[i] AND name = names[i] RETURNING version INTO STRICT current;
            WHEN 'check' THEN
                -- Above READ COMMITTED the snapshot is older than the locks. Writes notice that by
                -- themselves, and this makes a check notice too.
                SELECT version INTO STRICT current FROM winddown.entries
                WHERE directory = directories[i] AND name = names[i] FOR SHARE;
            END CASE;
            results[i] := current;
            IF hinted[t] AND kinds[i] <> 'check' THEN
                PERFORM pg_notify('winddown', concat(
                    directories[i], ' ', names[i], ' ', CASE WHEN kinds[i] <> 'delete' THEN current END));
            END IF;
        END LOOP;
    END LOOP;
    PERFORM winddown.be_durable();
    RETURN results;
END $$;

-- Starts or extends a session, and collects the dead ones. False if this one is dead.
CREATE FUNCTION winddown.lease(session text, seconds float8, is_new boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    until timestamptz := clock_timestamp() + make_interval(secs => seconds);
    is_held boolean;
BEGIN
    IF is_new THEN
        INSERT INTO winddown.sessions VALUES (session, until);
    ELSE
        UPDATE winddown.sessions SET expires = greatest(expires, until)
        WHERE id = session AND expires > clock_timestamp();
    END IF;
    is_held := FOUND;
    DELETE FROM winddown.sessions
    WHERE id IN (SELECT id FROM winddown.sessions WHERE expires <= now() FOR UPDATE SKIP LOCKED);
    PERFORM winddown.be_durable();
    RETURN is_held;
END $$;

-- Dead means that the row is gone. A mere look at the time could be overtaken by a slow renewal.
CREATE FUNCTION winddown.is_alive(session text) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
    DELETE FROM winddown.sessions WHERE id = session AND expires <= clock_timestamp();
    PERFORM winddown.be_durable();
    RETURN EXISTS (SELECT FROM winddown.sessions WHERE id = session);
END $$;

END $install$;
COMMIT;
