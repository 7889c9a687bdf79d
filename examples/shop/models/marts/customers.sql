/*---
description: One row for each customer, with what they have bought so far.
columns:
  is_regular: {description: Whether they have ordered often enough for the free coffee.}
---*/
select
    customers.customer_id,
    customers.customer_name,
    customers.email,
    count(orders.order_id) as order_count,
    max(orders.ordered_on) as last_ordered_on,
    coalesce(sum(orders.subtotal + orders.tax), 0) as lifetime_spend,  -- Tax included.
    count(orders.order_id) >= {{ regular_after_orders }} as is_regular
from staging.customers
left join marts.orders on orders.customer_id = customers.customer_id
group by customers.customer_id, customers.customer_name, customers.email
