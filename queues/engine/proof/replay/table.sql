-- One table, by the name that catalog.sql gives it: its columns, rules and foreign keys.
WITH tables AS NOT MATERIALIZED (
    SELECT c.oid, format('%%I.%%I', nspname, relname) AS quoted,
        CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END || relname AS label
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND c.oid >= 16384
)
SELECT quoted, (
    SELECT coalesce(json_agg(json_build_array(
        attname,
        CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
            ELSE format_type(atttypid, atttypmod) END,
        NOT (attnotnull OR typnotnull),
        atthasdef OR attidentity <> '',
        ARRAY(
            SELECT enumlabel FROM pg_enum WHERE enumtypid IN (y.oid, typbasetype, typelem)
            ORDER BY enumsortorder
        )
    ) ORDER BY attnum), '[]')
    FROM pg_attribute JOIN pg_type y ON y.oid = atttypid
    WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
), (
    SELECT coalesce(json_agg(json_build_array(name, text, is_unique)), '[]') FROM (
        SELECT conname::text, regexp_replace(pg_get_constraintdef(oid), '^\w+( KEY)?| REFERENCES .*', '', 'g'),
            contype = 'x'
        FROM pg_constraint WHERE conrelid = t.oid AND contype IN ('c', 'f', 'x')
        UNION ALL
        SELECT relname, regexp_replace(pg_get_indexdef(indexrelid), '^[^(]*| INCLUDE \([^)]*\)', '', 'g'), true
        FROM pg_index JOIN pg_class i ON i.oid = indexrelid WHERE indrelid = t.oid AND indisunique
        UNION ALL
        SELECT conname, replace(pg_get_constraintdef(c.oid), 'VALUE', attname), false
        FROM pg_attribute JOIN pg_constraint c ON contypid = atttypid WHERE attrelid = t.oid
        UNION ALL
        -- Errors about partitions name no constraint, but have this word.
        SELECT 'partition', pg_get_partition_constraintdef(relid), false
        FROM pg_partition_tree(t.oid) WHERE level > 0 OR isleaf
    ) rules (name, text, is_unique) WHERE text IS NOT NULL
), (
    SELECT coalesce(json_agg(json_build_array(
        ARRAY(SELECT attname FROM unnest(conkey) WITH ORDINALITY k (number, place)
            JOIN pg_attribute ON attrelid = conrelid AND attnum = number ORDER BY place),
        parent.label,
        ARRAY(SELECT attname FROM unnest(confkey) WITH ORDINALITY k (number, place)
            JOIN pg_attribute ON attrelid = confrelid AND attnum = number ORDER BY place)
    ) ORDER BY cardinality(conkey)), '[]')
    FROM pg_constraint c JOIN tables parent ON parent.oid = confrelid
    -- A key to a partitioned table is repeated for each partition.
    WHERE conrelid = t.oid AND contype = 'f' AND NOT EXISTS (
        SELECT FROM pg_constraint whole WHERE whole.oid = c.conparentid AND whole.conrelid = t.oid
    )
)
FROM tables t WHERE label = %s
