{{ config(materialized='view') }}
select name from {{ ref('totals') }} order by amount desc limit 1
