COPY headwater__m.log__1c1579bf1789 FROM 'far/headwater__m_log___c____bf____.csv' (FORMAT 'csv', allow_quoted_nulls false, quote '"', delimiter ',', header 1);
