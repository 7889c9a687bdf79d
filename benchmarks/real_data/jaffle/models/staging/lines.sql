with costs as (select sku, sum(cost) as cost, bool_or(perishable) as is_perishable from raw.supplies group by sku)

select i.order_id, p.name as product, p.price, c.cost, c.is_perishable
from raw.items i
join raw.products p using (sku)
left join costs c using (sku)
