-- One row for each thing in the database: kind, owner, name and value.
-- Keys are named by their definitions, because renaming a table leaves their own names behind.
WITH own_columns AS (
    SELECT * FROM information_schema.columns WHERE table_schema = DATABASE()
), own_indexes AS (
    SELECT table_name, index_name, min(non_unique) AS non_unique,
        group_concat(column_name ORDER BY seq_in_index SEPARATOR ', ') AS names
    FROM information_schema.statistics WHERE table_schema = DATABASE() GROUP BY table_name, index_name
), own_keys AS (
    SELECT table_name, constraint_name, min(referenced_table_name) AS other,
        group_concat(column_name ORDER BY ordinal_position SEPARATOR ', ') AS names
    FROM information_schema.key_column_usage
    WHERE table_schema = DATABASE() AND referenced_table_name IS NOT NULL
    GROUP BY table_name, constraint_name
)
SELECT IF(table_type = 'VIEW', 'view', 'table'), '', table_name, ''
FROM information_schema.tables WHERE table_schema = DATABASE()
UNION ALL
SELECT 'column', table_name, column_name, '' FROM own_columns
UNION ALL
SELECT 'type', table_name, column_name, column_type FROM own_columns
UNION ALL
SELECT 'nullability', table_name, column_name, IF(is_nullable = 'YES', 'nullable', 'not null')
FROM own_columns
UNION ALL
SELECT 'default', table_name, column_name, trim(concat(coalesce(column_default, 'NULL'), ' ', extra))
FROM own_columns
UNION ALL
SELECT DISTINCT 'constraint', table_name,
    concat(IF(index_name = 'PRIMARY', 'PRIMARY KEY (', 'UNIQUE ('), names, ')'), ''
FROM own_indexes WHERE NOT non_unique
UNION ALL
SELECT 'index', table_name, index_name, names FROM own_indexes
WHERE non_unique AND (table_name, index_name) NOT IN (SELECT table_name, constraint_name FROM own_keys)
UNION ALL
SELECT 'constraint', table_name, concat('FOREIGN KEY (', names, ') REFERENCES ', other), ''
FROM own_keys
UNION ALL
SELECT 'constraint', table_name, concat('CHECK (', check_clause, ')'), ''
-- MySQL's view of checks does not name their tables.
FROM information_schema.check_constraints NATURAL JOIN information_schema.table_constraints
WHERE constraint_schema = DATABASE()
UNION ALL
SELECT 'trigger', event_object_table, trigger_name, ''
FROM information_schema.triggers WHERE trigger_schema = DATABASE()
