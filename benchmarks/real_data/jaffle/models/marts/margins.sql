select s.name as store, date_trunc('month', o.ordered_on) as month, l.product, l.is_perishable, sum(l.price - l.cost) as margin
from staging.lines l
join staging.orders o using (order_id)
join raw.stores s on s.id = o.store_id
group by all
