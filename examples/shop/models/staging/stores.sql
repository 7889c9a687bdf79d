/*---
description: One row for each store.
---*/
select
    id as store_id,
    name as store_name,
    postcode,
    opened_on,
    tax_rate  -- Sales tax, as a share of the price.
from raw.stores
