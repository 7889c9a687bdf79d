/*---
description: One row for each line on a receipt.
---*/
select
    id as item_id,
    order_id,
    sku,
    quantity
from raw.items
