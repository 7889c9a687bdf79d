/*---
materialized: table
versioned: false
---*/
select n from t
