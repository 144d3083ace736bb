SET schema = 'axe_catalog';

-- The users' files that a table has had, each by a SHA-256 of its key=value folders and its bytes.
CREATE TABLE pga_source (table_id BIGINT, digest TEXT, snapshot_id BIGINT, end_snapshot BIGINT, expired_by BIGINT);
