{{ config(materialized='table', grants={'select': ['analyst']}) }}
select c.name, sum(o.amount) as amount
from {{ ref('orders') }} o join {{ ref('countries') }} c on c.code = o.country
group by 1
