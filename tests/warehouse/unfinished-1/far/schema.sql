CREATE SCHEMA headwater;
CREATE SCHEMA headwater__m;
CREATE SCHEMA m;
CREATE TABLE headwater__m.log__1c1579bf1789(n INTEGER);
CREATE VIEW headwater__m.log__fa685f1f2234 AS SELECT n AS n FROM headwater__m.log__1c1579bf1789;
CREATE VIEW headwater__m.log__fbbc9da670a1 AS SELECT n AS n FROM headwater__m.log__1c1579bf1789;
CREATE VIEW m.log AS SELECT * FROM headwater__m.log__fbbc9da670a1;

