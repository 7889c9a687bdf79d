select
    make_date(year, month, day) as flown_on,
    time_hour as scheduled_hour,
    carrier,
    tailnum,
    origin,
    dest as destination,
    distance,
    arr_delay as minutes_late, -- NULL when the flight was cancelled or diverted.
    dep_time is null as is_cancelled
from raw.flights
