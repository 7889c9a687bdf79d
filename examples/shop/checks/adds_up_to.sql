-- No money is lost or counted twice on the way from another table.
select ours.total as ours, theirs.total as theirs
from (select sum({{ column }}) as total from {{ this }}) as ours
cross join (select sum({{ other_column }}) as total from {{ other }}) as theirs
where ours.total is distinct from theirs.total
