select
    c.id as customer_id,
    c.name,
    count(o.order_id) as orders,
    min(o.ordered_on) as first_order_on,
    sum(o.cents) as cents,
    (select max(length(t.content)) from raw.tweets t where t.user_id = c.id) as longest_tweet
from raw.customers c
left join staging.orders o on o.customer_id = c.id
group by c.id, c.name
