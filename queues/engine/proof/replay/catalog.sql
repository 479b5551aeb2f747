-- One row for each thing in the database: kind, owner, name, value and an id that outlives a rename.
-- Keys are named by their definitions, because renaming a table leaves their own names behind.
WITH spaces AS (
    SELECT oid, CASE nspname WHEN 'public' THEN '' ELSE nspname || '.' END AS prefix
    FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), relations AS (
    SELECT c.*, prefix || relname AS label
    FROM pg_class c JOIN spaces ON spaces.oid = relnamespace
    WHERE NOT EXISTS (
        SELECT FROM pg_depend d
        WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid
            AND (d.deptype = 'e' OR (c.relkind = 'S' AND d.deptype IN ('a', 'i')))
    )
), tables AS (
    SELECT * FROM relations WHERE relkind IN ('r', 'p')
), enums AS (
    SELECT t.oid, prefix || typname AS label
    FROM pg_type t JOIN spaces ON spaces.oid = typnamespace WHERE typtype = 'e'
)
SELECT CASE WHEN relkind IN ('r', 'p') THEN 'table' WHEN relkind = 'S' THEN 'sequence' ELSE 'view' END,
    '', label, coalesce(regexp_replace(pg_get_viewdef(oid), '\s+', ' ', 'g'), ''), oid::text
FROM relations WHERE relkind IN ('r', 'p', 'v', 'm', 'S')
UNION ALL
SELECT 'row security', label, '', CASE WHEN relrowsecurity THEN 'on' ELSE 'off' END, NULL FROM tables
UNION ALL
SELECT property.kind, label, attname::text, property.value, property.id
FROM tables
JOIN pg_attribute ON attrelid = tables.oid AND attnum > 0 AND NOT attisdropped
LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
CROSS JOIN LATERAL (VALUES
    ('column', '', attrelid || '.' || attnum),
    ('type', format_type(atttypid, atttypmod), NULL),
    ('nullability', CASE WHEN attnotnull THEN 'not null' ELSE 'nullable' END, NULL),
    ('default', CASE WHEN attidentity <> '' THEN 'identity' ELSE coalesce(
        regexp_replace(pg_get_expr(adbin, adrelid), '^nextval\(.*', 'nextval'), 'none') END, NULL)
) AS property (kind, value, id)
UNION ALL
SELECT 'constraint', label,
    CASE contype WHEN 'p' THEN 'PRIMARY KEY (' || (
        SELECT string_agg(attname, ', ' ORDER BY attname) FROM pg_attribute
        WHERE attrelid = conrelid AND attnum = ANY (conkey)
    ) || ')' ELSE regexp_replace(pg_get_constraintdef(c.oid), ' NOT VALID$', '') END,
    '', c.oid::text
FROM tables JOIN pg_constraint c ON conrelid = tables.oid WHERE contype IN ('c', 'f', 'p', 'u', 'x')
UNION ALL
SELECT 'index', label, i.relname::text,
    CASE WHEN indisunique THEN 'unique ' ELSE '' END
        || regexp_replace(pg_get_indexdef(i.oid), '^.*? USING ', ''),
    i.oid::text
FROM relations JOIN pg_index ON indrelid = relations.oid JOIN pg_class i ON i.oid = indexrelid
WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = i.oid AND contype <> 'f')
UNION ALL
SELECT 'trigger', label, tgname::text, '', t.oid::text
FROM relations JOIN pg_trigger t ON tgrelid = relations.oid WHERE NOT tgisinternal
UNION ALL
SELECT 'policy', label, polname::text,
    concat_ws(' ', polcmd, polpermissive, polroles::regrole[],
        pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)),
    p.oid::text
FROM tables JOIN pg_policy p ON polrelid = tables.oid
UNION ALL
SELECT 'enum', '', label, '', oid::text FROM enums
UNION ALL
SELECT 'label', label, enumlabel::text, '', e.oid::text
FROM enums JOIN pg_enum e ON enumtypid = enums.oid
