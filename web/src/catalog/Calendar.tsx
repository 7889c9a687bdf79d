/** A square for each day, on the project's clock: built, missing, or some of both. */
import type { Activity, Interval } from "../data/types";

const DAY_MS = 86_400_000;
const MOST_YEARS = 6;

type Days = [first: number, last: number];

/** Days are counted from 1970. */
function daysOf(intervals: Interval[], timeZone: string): Days[] {
  const format = new Intl.DateTimeFormat("en-US", { timeZone, year: "numeric", month: "numeric", day: "numeric" });
  const dayAt = (time: number) => {
    const [month = 1, day = 1, year = 1970] = format.format(time).split("/").map(Number);
    return Date.UTC(year, month - 1, day) / DAY_MS;
  };
  return intervals.map(([start, end]) => [dayAt(Date.parse(start)), dayAt(Date.parse(end) - 1)]);
}

export function Calendar({ intervals }: { intervals: NonNullable<Activity["intervals"]> }) {
  const [done, missing] = [daysOf(intervals.done, intervals.timezone), daysOf(intervals.missing, intervals.timezone)];
  const ends = [...done, ...missing].flat().map((day) => new Date(day * DAY_MS).getUTCFullYear());
  const [first, last] = [Math.min(...ends), Math.max(...ends)];
  const years = Array.from({ length: ends.length && Math.min(last - first + 1, MOST_YEARS) }, (_, back) => last - back);
  const stateOf = (day: number) => {
    const [isDone, isMissing] = [done, missing].map((all) => all.some(([from, to]) => from <= day && day <= to));
    return isDone ? (isMissing ? "partial" : "built") : isMissing ? "missing" : "none";
  };
  return (
    <section class="calendar">
      <h2>
        Intervals
        <span class="pills">
          <span class="pill built">built</span>
          <span class="pill warning">missing</span>
        </span>
      </h2>
      {!years.length && <p class="quiet">Its first interval is not over yet.</p>}
      {years.map((year) => {
        const start = Date.UTC(year, 0, 1) / DAY_MS;
        const days = Array.from({ length: Date.UTC(year + 1, 0, 1) / DAY_MS - start }, (_, at) => start + at);
        const weekOf = (day: number) => Math.floor((day + 3) / 7);
        return (
          <svg key={year} viewBox="0 0 800 116" role="img" aria-label={`Intervals of ${year}`}>
            <text y={26}>{year}</text>
            {days.map((day) => {
              const date = new Date(day * DAY_MS);
              const x = 40 + (weekOf(day) - weekOf(start)) * 14;
              return (
                <g key={day}>
                  {date.getUTCDate() === 1 && (
                    <text x={x} y={10}>
                      {date.toLocaleString(undefined, { month: "short", timeZone: "UTC" })}
                    </text>
                  )}
                  <rect class={stateOf(day)} x={x} y={16 + ((day + 3) % 7) * 14} width={11} height={11} rx={2.5}>
                    <title>{`${date.toISOString().slice(0, 10)}: ${stateOf(day)}`}</title>
                  </rect>
                </g>
              );
            })}
          </svg>
        );
      })}
    </section>
  );
}
