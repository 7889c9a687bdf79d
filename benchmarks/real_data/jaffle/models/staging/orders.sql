select id as order_id, customer as customer_id, store_id, cast(ordered_at as date) as ordered_on, order_total as cents
from raw.orders
