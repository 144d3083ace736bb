SET schema = 'axe_catalog';

-- What an owner's new objects of a kind are granted. Schema 0 is any.
CREATE TABLE pga_default_grant (owner_id BIGINT, schema_id BIGINT, object_kind TEXT, role_id BIGINT, privilege TEXT);
CREATE TABLE pga_extension (extension_id BIGINT, extension_name TEXT, schema_id BIGINT);

-- Object -2 is the database.
INSERT INTO pga_grant (object_id, role_id, privilege) VALUES (-2, 0, 'CONNECT'), (-2, 0, 'TEMPORARY');

-- A materialized view is a lake table with a definition, which is JSON.
CREATE TABLE pga_materialized_view (table_id BIGINT, definition TEXT);
-- The materialized views that may have copied an erasure's rows, each with the first version that has not.
CREATE TABLE pga_erasure_copy (erasure_id BIGINT, table_id BIGINT, table_name TEXT, storage_id BIGINT, folder TEXT, snapshot_id BIGINT);
