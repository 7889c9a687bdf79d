/*---
description: One row for each order that was paid for.
---*/
select
    id as order_id,
    customer_id,
    store_id,
    ordered_at,
    cast(ordered_at as date) as ordered_on  -- The day of the order.
from raw.orders
where status = 'paid'
