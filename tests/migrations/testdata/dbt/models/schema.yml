version: 2
sources:
  - name: raw
    schema: public
    tables: [{name: orders}]
models:
  - name: totals
    description: What each country bought
    columns:
      - name: amount
        description: In euros
        data_tests: [not_null]
  - name: merged
    columns:
      - name: id
        data_tests: [unique]
      - name: country
        data_tests:
          - accepted_values: {arguments: {values: [fr, ie]}}
          - relationships: {arguments: {to: ref('countries'), field: code}}
