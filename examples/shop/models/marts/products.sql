/*---
description: How well each product sells, and what it earns.
---*/
select
    products.sku,
    products.product_name,
    products.category,
    coalesce(sum(order_lines.quantity), 0) as units_sold,
    coalesce(sum(order_lines.amount - order_lines.cost), 0) as profit  -- Sales less the cost of supplies.
from staging.products
left join marts.order_lines on order_lines.sku = products.sku
group by products.sku, products.product_name, products.category
