/*---
description: Orders for each store and day. A run adds the days that are over, and does the last two again.
incremental: {time_column: day, start: 2024-01-01, lookback: 2}
---*/
select store_id, ordered_on as day, count(*) as order_count
from staging.orders
where ordered_at >= '{{ start_time }}' and ordered_at < '{{ end_time }}'
group by store_id, ordered_on
