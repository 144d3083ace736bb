INSERT INTO events SELECT n, 'new' FROM generate_series(101, 130) n;
SELECT metastore.expire_snapshot_on_ids(
    ARRAY[(SELECT min(snapshot_id) FROM metastore.history WHERE table_name = 'public.events')], 'events');
SELECT metastore.delete_expired_files();
CREATE TABLE notes (id serial PRIMARY KEY, body varchar(20) NOT NULL);
INSERT INTO notes (body) VALUES ('expired');
CREATE INDEX ON notes (body);
ALTER TABLE notes ADD seen boolean DEFAULT false, ALTER body TYPE text;
