/*---
description: Sales for each day.
owner: finance
columns:
  revenue: {checks: [{adds_up_to: {other: marts.order_lines, other_column: amount}}]}
checks:
  - row_count: {min: 1}
---*/
select
    ordered_on as day,
    count(*) as order_count,
    sum(subtotal) as revenue,  -- Sales before tax.
    sum(subtotal - cost) as profit  -- Revenue less the cost of supplies.
from marts.orders
group by ordered_on
