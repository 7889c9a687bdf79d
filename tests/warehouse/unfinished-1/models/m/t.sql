/*---
materialized: table
description: A number.
---*/
select {{ n }} as n
