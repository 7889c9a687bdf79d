COPY headwater.journal_5db9a3884aa5f7a8_1_1 FROM 'warehouse/headwater_journal__db_a____aa_f_a_____.csv' (FORMAT 'csv', allow_quoted_nulls false, quote '"', delimiter ',', header 1);
COPY headwater__m.t__a629928a532e FROM 'warehouse/headwater__m_t__a______a___e.csv' (FORMAT 'csv', allow_quoted_nulls false, quote '"', delimiter ',', header 1);
COPY headwater__m.t__d44d9b46ba22 FROM 'warehouse/headwater__m_t__d__d_b__ba__.csv' (FORMAT 'csv', allow_quoted_nulls false, quote '"', delimiter ',', header 1);
COPY m.own FROM 'warehouse/m_own.csv' (FORMAT 'csv', allow_quoted_nulls false, quote '"', delimiter ',', header 1);
