/*---
description: One row for each paid order, with its totals.
primary_key: [order_id]
columns:
  customer_id: {checks: [not_null, {relationships: {to: staging.customers.customer_id}}]}
  subtotal: {checks: [{between: {min: 0}}]}
checks:
  - expression: {sql: cost <= subtotal, severity: warn}
---*/
with totals as (
    select order_id, sum(amount) as subtotal, sum(cost) as cost
    from marts.order_lines
    group by order_id
)

select
    orders.order_id,
    orders.customer_id,
    stores.store_name,
    orders.ordered_on,
    totals.subtotal,  -- What was ordered, before tax.
    round(totals.subtotal * stores.tax_rate, 2) as tax,
    totals.cost,  -- What its supplies cost the shop.
    row_number() over (
        partition by orders.customer_id order by orders.ordered_at, orders.order_id
    ) as visit_number  -- 1 for a customer's first order.
from staging.orders
join staging.stores on stores.store_id = orders.store_id
join totals on totals.order_id = orders.order_id
