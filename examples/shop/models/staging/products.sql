/*---
description: The menu.
---*/
select
    sku,  -- The product's code on the till.
    name as product_name,
    category,
    {{ from_cents('price_cents') }} as price  -- Before tax.
from raw.products
