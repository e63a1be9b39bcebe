--
-- PostgreSQL database dump
--


-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: winddown; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA winddown;


--
-- Name: apply(integer[], boolean[], text[], text[], text[], bigint[], bytea[]); Type: FUNCTION; Schema: winddown; Owner: -
--

CREATE FUNCTION winddown.apply(sizes integer[], hinted boolean[], kinds text[], directories text[], names text[], versions bigint[], contents bytea[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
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


--
-- Name: be_durable(); Type: FUNCTION; Schema: winddown; Owner: -
--

CREATE FUNCTION winddown.be_durable() RETURNS void
    LANGUAGE plpgsql
    AS $$ BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;


--
-- Name: is_alive(text); Type: FUNCTION; Schema: winddown; Owner: -
--

CREATE FUNCTION winddown.is_alive(session text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$ BEGIN
    DELETE FROM winddown.sessions WHERE id = session AND expires <= clock_timestamp();
    PERFORM winddown.be_durable();
    RETURN EXISTS (SELECT FROM winddown.sessions WHERE id = session);
END $$;


--
-- Name: lease(text, double precision, boolean); Type: FUNCTION; Schema: winddown; Owner: -
--

CREATE FUNCTION winddown.lease(session text, seconds double precision, is_new boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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


--
-- Name: read(text[], text[]); Type: FUNCTION; Schema: winddown; Owner: -
--

CREATE FUNCTION winddown.read(directories text[], names text[], OUT version bigint, OUT value bytea) RETURNS SETOF record
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    AS $$ BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        SELECT e.version, e.value INTO version, value
        FROM winddown.entries e WHERE e.directory = directories[i] AND e.name = names[i];
        RETURN NEXT;
    END LOOP;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: entries; Type: TABLE; Schema: winddown; Owner: -
--

CREATE TABLE winddown.entries (
    directory text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    value bytea NOT NULL
)
WITH (fillfactor='80');
ALTER TABLE ONLY winddown.entries ALTER COLUMN value SET STORAGE EXTERNAL;


--
-- Name: format; Type: TABLE; Schema: winddown; Owner: -
--

CREATE TABLE winddown.format (
    version bigint NOT NULL
);


--
-- Name: sessions; Type: TABLE; Schema: winddown; Owner: -
--

CREATE TABLE winddown.sessions (
    id text NOT NULL,
    expires timestamp with time zone NOT NULL
)
WITH (fillfactor='50');


--
-- Data for Name: entries; Type: TABLE DATA; Schema: winddown; Owner: -
--

INSERT INTO winddown.entries VALUES ('stacks', 'f16d05ec6b29248d2c61adb1e9263f78', 43500417585483, '\x7b22696e6361726e6174696f6e223a2233303033643232376662623964313134222c227175657565223a5b2232303236313232352d3134323233302d616662633830646136353930225d7d');
INSERT INTO winddown.entries VALUES ('guards', '3003d227fbb9d114', 270369099612999, '\x');
INSERT INTO winddown.entries VALUES ('teardowns', '20261225-142230-afbc80da6590', 188693071509894, '\x7b226e616d65223a2266697874757265222c226b696e64223a2264656c657465222c22646967657374223a2262663766616135346166313231363162303634376532633431656239613533646165316637393661316565653438346534336130363831313362393166313139222c226368756e6b73223a312c22626567616e223a313739383230383535303332352c226465746163686564223a66616c73652c227472616365706172656e74223a6e756c6c2c22646f6f6d6564223a362c226c616e6573223a5b7b22686f7374223a2266697874757265222c227479706573223a5b22636f6d6d616e64225d7d2c7b22686f7374223a6e756c6c2c227479706573223a5b226e6f6e65225d7d5d2c22696e626f78223a7b2272657472696573223a302c2269735f63616e63656c6c6564223a66616c73652c226162616e646f6e6564223a5b5d2c22746f6b656e73223a5b5d7d7d');
INSERT INTO winddown.entries VALUES ('data.20261225-142230-afbc80da6590', 'graph-0', 193484742378911, '\x78018d904b6ec2401044abc69f0959e5105944d9101fc9b13b1232f6a0f698c08ea37103aec4600c682440f4aabb54557a6a632bd7b66557a79deb24b95ce4074685dcbd21ab966ea841c2d0fe2d367e50c1bbfd2dab6658f5271dc0fef0892f93d7b2142f34c8555ab7165c6cb37aa15279a75b709eb7a536a20859728c12b613ffefb4090211e661e1e48b0ab39553df27699603e73d20c08eeafc872908f38471f2459553b878315cc4e15e742dda330166d31e38ec8de3fbceaf6ecea8ec2a177cb520a6c1119f7d814a');
INSERT INTO winddown.entries VALUES ('work', '20261225-142230-afbc80da6590.0', 90807328891210, '\x7b226e65656473223a7b22686f7374223a2266697874757265222c227479706573223a5b22636f6d6d616e64225d7d2c226f776e6572223a223838663461333230303365343663306638636135663334343465396261326239222c2273696e6365223a313739383230383535303737367d');
INSERT INTO winddown.entries VALUES ('data.20261225-142230-afbc80da6590', 'head-1', 58253550203301, '\x7b2265706f6368223a312c2273657175656e6365223a302c22746f6b656e223a2265393931326132303264383664316535222c226f776e6572223a223838663461333230303365343663306638636135663334343465396261326239222c22656e646564223a6e756c6c2c2272656d61696e696e67223a312c22626c6f636b657273223a5b5d7d');
INSERT INTO winddown.entries VALUES ('work', '20261225-142230-afbc80da6590.1', 261487249475091, '\x7b226e65656473223a7b22686f7374223a6e756c6c2c227479706573223a5b226e6f6e65225d7d2c226f776e6572223a223838663461333230303365343663306638636135663334343465396261326239222c2273696e6365223a313739383230383535303739387d');
INSERT INTO winddown.entries VALUES ('target.56681010b753e1abe52c449d0aab291b', 'limit-1-0-88f4a32003e46c0f8ca5f3444e9ba2b9', 68811863351997, '\x');
INSERT INTO winddown.entries VALUES ('targets', '56681010b753e1abe52c449d0aab291b', 133416590584056, '\x7b22696e6361726e6174696f6e223a2234366539663732623538313335346564222c22686f6c64657273223a7b223838663461333230303365343663306638636135663334343465396261326239223a317d2c226164617074697665223a7b226c6561726e6564223a6e756c6c2c226365696c696e67223a6e756c6c2c226f7665726c6f6164735f696e5f615f726f77223a302c22737563636573736573223a302c2267656e65726174696f6e223a307d2c226e6578745f7374617274223a7b2273656373223a302c226e616e6f73223a307d2c227772697474656e223a313739383230383535303934397d');
INSERT INTO winddown.entries VALUES ('guards', '46e9f72b581354ed', 213877449183862, '\x');
INSERT INTO winddown.entries VALUES ('data.20261225-142230-afbc80da6590', 'log-0-0', 197075349782119, '\x08020200');
INSERT INTO winddown.entries VALUES ('data.20261225-142230-afbc80da6590', 'log-0-1', 197876273277741, '\x09020200');
INSERT INTO winddown.entries VALUES ('data.20261225-142230-afbc80da6590', 'head-0', 72993999285119, '\x7b2265706f6368223a312c2273657175656e6365223a332c22746f6b656e223a2235353836633965313138353835323533222c226f776e6572223a223838663461333230303365343663306638636135663334343465396261326239222c22656e646564223a6e756c6c2c2272656d61696e696e67223a322c22626c6f636b657273223a5b5d7d');
INSERT INTO winddown.entries VALUES ('data.20261225-142230-afbc80da6590', 'log-0-2', 184584876502995, '\x05020200');


--
-- Data for Name: format; Type: TABLE DATA; Schema: winddown; Owner: -
--

INSERT INTO winddown.format VALUES (1);


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: winddown; Owner: -
--



--
-- Name: entries entries_pkey; Type: CONSTRAINT; Schema: winddown; Owner: -
--

ALTER TABLE ONLY winddown.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (directory, name);


--
-- Name: sessions sessions_pkey; Type: CONSTRAINT; Schema: winddown; Owner: -
--

ALTER TABLE ONLY winddown.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);


--
-- PostgreSQL database dump complete
--


