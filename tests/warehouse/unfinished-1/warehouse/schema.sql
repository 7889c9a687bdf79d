CREATE SCHEMA headwater;
CREATE SCHEMA headwater__m;
CREATE SCHEMA m;
CREATE TABLE headwater.journal_5db9a3884aa5f7a8_1_1(kind VARCHAR, record_key VARCHAR, place BIGINT, record VARCHAR);
CREATE TABLE headwater__m.t__a629928a532e(n INTEGER);
CREATE TABLE headwater__m.t__d44d9b46ba22(n INTEGER);
CREATE TABLE m.own(n INTEGER);
CREATE VIEW m.t AS SELECT * FROM headwater__m.t__d44d9b46ba22;

