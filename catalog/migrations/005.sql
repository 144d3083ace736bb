SET schema = 'axe_catalog';

-- The check constraints of lake tables. The expression is in PostgreSQL's SQL, and column_ids is a JSON array.
CREATE TABLE pga_check (check_id BIGINT, table_id BIGINT, check_name TEXT, column_ids TEXT, expression TEXT);
