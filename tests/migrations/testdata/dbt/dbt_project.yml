name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
  require_generic_test_arguments_property: true
models:
  +persist_docs: {relation: true, columns: true}
# A table model is a new table in each run. This frees the files of the one that it replaced.
on-run-end:
  - SELECT metastore.expire_history(older_than => now()) WHERE {{ var('tidy', false) }}
  - SELECT metastore.delete_expired_files()
