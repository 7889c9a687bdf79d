select
    a.name as airline,
    count(*) as flights,
    count(*) filter (where f.is_cancelled) as cancelled,
    median(f.minutes_late) as median_minutes_late,
    count(distinct f.tailnum) as planes
from staging.flights f
join raw.airlines a using (carrier)
group by all
