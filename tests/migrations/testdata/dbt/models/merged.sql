{{ config(
    materialized='incremental', incremental_strategy='merge', unique_key='id',
    post_hook="select metastore.expire_history(table_name => '{{ this.schema }}.{{ this.name }}', retain_last => 1)"
) }}
select * from {{ ref('orders') }}
{% if is_incremental() %} where changed > (select max(changed) from {{ this }}) {% endif %}
