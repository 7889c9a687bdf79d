{{ config(materialized='incremental', unique_key=['a', 'b']) }}
select *, {{ var('heavy', 0) }} as heavy from (values (1, 1), (1, null)) as pairs (a, b)
