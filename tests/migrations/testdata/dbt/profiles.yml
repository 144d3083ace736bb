shop:
  target: test
  outputs:
    test:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('DREDGE_PORT') | as_number }}"
      user: dbt
      password: secret
      dbname: postgres
      schema: shop
      threads: 4
