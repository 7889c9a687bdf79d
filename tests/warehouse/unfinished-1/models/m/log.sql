/*---
write: append
sink: far
---*/
select n from t
