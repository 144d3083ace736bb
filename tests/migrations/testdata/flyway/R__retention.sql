-- The placeholder makes Flyway run this each time: ${flyway:timestamp}
SELECT metastore.expire_history(table_name => 'events', older_than => now());
SELECT metastore.delete_expired_files();
