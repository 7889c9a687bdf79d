/*---
description: One row for each customer.
---*/
select
    id as customer_id,  -- The number on the loyalty card.
    name as customer_name,
    email,
    joined_on
from raw.customers
