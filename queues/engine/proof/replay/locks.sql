-- Records what DDL does to today's tables while it holds a lock that stops writes, whoever sends it.
-- It lives in information_schema, where no tool looks for a project's own objects.
CREATE TABLE information_schema.factoryops_hazards (kind text, owner text, name text, statement text);

CREATE VIEW information_schema.factoryops_tables AS
SELECT coalesce(indrelid, c.oid) AS id, sum(pg_stat_get_xact_numscans(c.oid)) AS scans,
    array_agg(relfilenode) AS files
FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid
WHERE coalesce(indrelid, c.oid) BETWEEN 16384 AND 'information_schema.factoryops_hazards'::regclass::oid
GROUP BY 1;

CREATE FUNCTION information_schema.factoryops_before() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$ BEGIN
    -- Not in a table: CONCURRENTLY refuses a transaction that has written.
    PERFORM set_config('factoryops.tables', jsonb_agg(t)::text, false)
    FROM information_schema.factoryops_tables t;
    PERFORM set_config('factoryops.valid', coalesce(array_agg(oid), '{}')::text, false)
    FROM pg_constraint WHERE convalidated AND contype IN ('c', 'f');
END $$;

CREATE FUNCTION information_schema.factoryops_after() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$ BEGIN
    INSERT INTO information_schema.factoryops_hazards
    SELECT work.kind, regexp_replace(t.oid::regclass::text, '^public\.|"', '', 'g'), work.name,
        current_query()
    FROM jsonb_populate_recordset(
        NULL::information_schema.factoryops_tables,
        nullif(current_setting('factoryops.tables'), '')::jsonb
    ) before
    JOIN information_schema.factoryops_tables after USING (id)
    JOIN pg_class t ON t.oid = id AND relkind = 'r'
    CROSS JOIN LATERAL (
        SELECT 'rewrite', '' WHERE t.relfilenode <> ALL (before.files)
        UNION ALL
        -- By its file, because a change of type can keep an index under a new id.
        SELECT 'index', i.relname::text FROM pg_index JOIN pg_class i ON i.oid = indexrelid
        WHERE indrelid = id AND i.relfilenode <> ALL (before.files)
            AND t.relfilenode = ANY (before.files)
        UNION ALL
        SELECT 'validation', conname::text FROM pg_constraint c
        WHERE conrelid = id AND convalidated AND contype IN ('c', 'f')
            AND c.oid <> ALL (current_setting('factoryops.valid')::oid[])
            AND t.relfilenode = ANY (before.files)
    ) work (kind, name)
    WHERE after.scans > before.scans AND id IN (
        SELECT relation FROM pg_locks WHERE pid = pg_backend_pid()
            AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
    );
END $$;

CREATE EVENT TRIGGER factoryops_before ON ddl_command_start
WHEN TAG IN ('ALTER TABLE', 'CREATE INDEX') EXECUTE FUNCTION information_schema.factoryops_before();
CREATE EVENT TRIGGER factoryops_after ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'CREATE INDEX') EXECUTE FUNCTION information_schema.factoryops_after();
ALTER EVENT TRIGGER factoryops_before ENABLE ALWAYS;
ALTER EVENT TRIGGER factoryops_after ENABLE ALWAYS;
