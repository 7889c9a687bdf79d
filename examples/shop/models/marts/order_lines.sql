/*---
description: The lines of paid orders, with price and cost. Other marts share it, and it is not published.
materialized: ephemeral
---*/
with product_costs as (
    select sku, sum(cost) as cost
    from staging.supplies
    group by sku
)

select
    items.order_id,
    items.sku,
    items.quantity,
    items.quantity * products.price as amount,
    items.quantity * product_costs.cost as cost
from staging.items
join staging.orders on orders.order_id = items.order_id
join staging.products on products.sku = items.sku
join product_costs on product_costs.sku = items.sku
