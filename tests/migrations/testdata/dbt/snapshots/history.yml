snapshots:
  - name: by_time
    relation: source('raw', 'orders')
    config: {unique_key: id, strategy: timestamp, updated_at: changed, hard_deletes: invalidate}
  - name: by_value
    relation: source('raw', 'orders')
    config: {unique_key: id, strategy: check, check_cols: [amount]}
