import {
  BarController, BarElement, CategoryScale, Chart, Legend, LineController, LineElement, LinearScale, PointElement, Tooltip,
} from "chart.js";

type Kind = "line" | "bar";

export interface ChartSpec {
  type?: Kind;
  labels: string[];
  /** `color` is a design token's name, such as "bad" or "chart-2". */
  series: { label: string; data: (number | null)[]; type?: Kind; color?: string; dashed?: boolean }[];
  stacked?: boolean;
  format?: "usd" | "percent";
  min?: number;
  max?: number;
}

const FORMATS: Record<string, Intl.NumberFormatOptions> = {
  usd: { style: "currency", currency: "USD", maximumFractionDigits: 4 },
  percent: { style: "percent" },
};
const COLORS = 6;

Chart.register(BarController, BarElement, CategoryScale, Legend, LineController, LineElement, LinearScale, PointElement, Tooltip);

export function draw(canvas: HTMLCanvasElement, spec: ChartSpec): Chart {
  const style = getComputedStyle(document.body);
  const token = (name: string) => style.getPropertyValue(`--${name}`);
  const { format } = new Intl.NumberFormat("en-US", FORMATS[spec.format ?? ""]);
  Chart.defaults.color = token("muted-foreground");
  Chart.defaults.font.family = style.fontFamily;

  const datasets = spec.series.map(({ label, data, type = spec.type ?? "line", color, dashed }, place) => {
    const paint = token(color ?? `chart-${(place % COLORS) + 1}`);
    const shape =
      type === "bar"
        ? { borderRadius: 2, maxBarThickness: 40, order: 1 }
        : { borderWidth: 2, borderDash: dashed ? [5, 4] : [], pointRadius: dashed ? 0 : 2, spanGaps: true, stack: label };
    return { label, data, type, borderColor: paint, backgroundColor: paint, ...shape };
  });
  return new Chart(canvas, {
    type: datasets.some(({ type }) => type === "bar") ? "bar" : "line",
    data: { labels: spec.labels, datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { stacked: spec.stacked, grid: { display: false }, ticks: { maxRotation: 0, maxTicksLimit: 8 } },
        y: {
          stacked: spec.stacked,
          suggestedMin: spec.min ?? 0,
          suggestedMax: spec.max,
          border: { display: false },
          grid: { color: token("border") },
          ticks: { maxTicksLimit: 5, callback: (value) => format(Number(value)) },
        },
      },
      plugins: {
        legend: { display: datasets.length > 1, position: "bottom", labels: { usePointStyle: true, boxHeight: 6 } },
        tooltip: { callbacks: { label: ({ dataset, raw }) => `${dataset.label}: ${raw === null ? "–" : format(raw as number)}` } },
      },
    },
  });
}
