select p.manufacturer, date_trunc('quarter', f.flown_on) as quarter, min(p.year) as oldest, sum(p.seats * f.distance) as seat_miles
from staging.flights f
join raw.planes p using (tailnum)
where not f.is_cancelled
group by all
