/*---
description: Every price that a product has had. Edit one in seeds/raw/products.csv, run, and see `headwater changes prices`.
write: {strategy: scd2, key: [sku], check: [price], hard_deletes: true}
---*/
select sku, product_name, price
from staging.products
