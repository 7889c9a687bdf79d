/*---
description: What goes into one of each product, packaging included.
---*/
select
    {{ surrogate_key(['sku', 'name']) }} as supply_id,
    sku,
    name as supply_name,
    {{ from_cents('cost_cents') }} as cost,
    perishable as is_perishable
from raw.supplies
