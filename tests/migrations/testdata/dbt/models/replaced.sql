{{ config(materialized='incremental', incremental_strategy='delete+insert', unique_key='id', on_schema_change='append_new_columns') }}
select * from {{ ref('orders') }}
{% if is_incremental() %} where changed > (select max(changed) from {{ this }}) {% endif %}
