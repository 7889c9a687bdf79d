/*---
description: Sales for each day.
owner: finance
---*/
select
    ordered_on as day,
    count(*) as order_count,
    sum(subtotal) as revenue,  -- Sales before tax.
    sum(subtotal - cost) as profit  -- Revenue less the cost of supplies.
from marts.orders
group by ordered_on
