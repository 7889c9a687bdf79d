with routes as (
    select origin, destination, count(*) as flights, sum(minutes_late) as minutes_late, max(scheduled_hour) as last_hour
    from staging.flights
    group by 1, 2
)

select r.*, p.name as airport, p.tzone, rank() over (partition by r.origin order by r.flights desc) as place
from routes r
left join raw.airports p on p.faa = r.destination
