import { median, type Row, type Sample } from "./measure.ts";

export type Section = { tree: string; files: number; store: string; workers: number; rows: Row[] };

const whole = (value: number): string => Math.round(value).toLocaleString("en");
const middle = (samples: Sample[], field: keyof Sample): number => median(samples.map((sample) => sample[field]));
const most = (samples: Sample[], field: keyof Sample): number => Math.max(...samples.map((sample) => sample[field]));
const ratioOf = ({ ours, baseline }: Row): number => middle(baseline, "ms") / middle(ours, "ms");

function wall(samples: Sample[]): string {
  const times = samples.map(({ ms }) => ms);
  return `${whole(median(times))} (${whole(Math.min(...times))}-${whole(Math.max(...times))})`;
}

/** Markdown that also lines up in a terminal. */
export function table(lines: string[][]): string {
  const widths = lines[0].map((_, column) => Math.max(...lines.map((cells) => cells[column].length)));
  const [head, ...body] = lines.map((cells) =>
    cells.map((cell, n) => (n ? cell.padStart(widths[n]) : cell.padEnd(widths[n]))),
  );
  const rule = widths.map((width, n) => (n ? `${"-".repeat(width - 1)}:` : "-".repeat(width)));
  return [head, rule, ...body].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

export const titleOf = ({ tree, files, store, workers }: Section): string =>
  `${tree}: ${whole(files)} files, ${store} store, ${workers} ${workers === 1 ? "worker" : "workers"}`;

export function sectionTable({ rows }: Section): string {
  const head = [
    "Operation",
    "pi-crews ms",
    "Baseline ms",
    "Ratio",
    "CPU ms",
    "Baseline CPU",
    "Peak MB",
    "Baseline MB",
    "Stall ms",
  ];
  const body = rows.map((row) => {
    const { ours, baseline } = row;
    const theirs = (cell: () => string): string => (baseline.length > 0 ? cell() : "");
    return [
      row.operation,
      wall(ours),
      theirs(() => wall(baseline)),
      theirs(() => `${ratioOf(row).toFixed(2)}x`),
      whole(middle(ours, "cpuMs")),
      theirs(() => whole(middle(baseline, "cpuMs"))),
      whole(most(ours, "peakMb")),
      theirs(() => whole(most(baseline, "peakMb"))),
      /Pi|^Floor/.test(row.operation) ? "" : whole(most(ours, "stallMs")),
    ];
  });
  return table([head, ...body]);
}

/** One bar for each operation: how many times as fast as its baseline. */
export function chart(section: Section): string {
  const rows = section.rows.filter(({ baseline, operation }) => baseline.length > 0 && !/^(Pi|Floor):/.test(operation));
  const [left, top, line, span] = [290, 44, 26, 400];
  const scale = span / Math.max(...rows.map(ratioOf));
  const height = top + rows.length * line + 28;
  const bars = rows.map((row, n) => {
    const [y, width] = [top + n * line, Math.round(ratioOf(row) * scale)];
    return [
      `<text x="${left - 8}" y="${y + 14}" text-anchor="end">${row.operation}</text>`,
      `<rect x="${left}" y="${y}" width="${width}" height="18" fill="#3b82c4"/>`,
      `<text x="${left + Math.max(width, scale) + 6}" y="${y + 14}">${ratioOf(row).toFixed(1)}x</text>`,
    ].join("");
  });
  const even = Math.round(left + scale);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="750" height="${height}" font-family="sans-serif" font-size="13">`,
    `<title>Speed against the baseline</title><rect width="100%" height="100%" fill="#fff"/>`,
    `<text x="12" y="24" font-weight="bold">Times as fast as the baseline (${titleOf(section).replace(/[<&]/g, "")})</text>`,
    ...bars,
    `<path d="M${even} ${top - 4}V${height - 26}" stroke="#222" stroke-dasharray="3"/>`,
    `<text x="${even}" y="${height - 10}" text-anchor="middle">baseline</text>`,
    "</svg>\n",
  ].join("\n");
}
